// The workloads for LLVM Enzyme, with the Numba loop nests. Array expressions are single loops.

INLINE double epidemic(In<2> contacts, In<1> susceptibility, In<1> mobility, In<1> population,
                       In<2> cases, double incubation, double recovery) {
  long days = cases.shape[0], groups = cases.shape[1];
  Scratch<1> e(groups), s(groups), sick(groups), force(groups);
  FOR(a, 0, groups) {
    e(a) = 1e-4 * population(a);
    s(a) = population(a) - e(a);
    sick(a) = 0;
  }
  double loss = 0;
  FOR(t, 0, days) {
    FOR(a, 0, groups) {
      double sum = 0;
      FOR(b, 0, groups) sum += contacts(a, b) * sick(b) / population(b);
      force(a) = sum;
    }
    FOR(a, 0, groups) {
      double infected = s(a) * (1 - exp(-mobility(t) * susceptibility(a) * force(a)));
      double onset = incubation * e(a), expected = 0.3 * onset + 0.1;
      s(a) += 0.003 * (population(a) - s(a)) - infected;
      e(a) += infected - onset;
      sick(a) += onset - recovery * sick(a);
      loss += expected - cases(t, a) * log(expected);
    }
  }
  return loss;
}

INLINE double phylogeny(In<1> lengths, In<1> frequencies, Index<2> children, Index<2> tips) {
  long sites = tips.shape[0], taxa = tips.shape[1], nodes = 2 * taxa - 1;
  Scratch<3> p(nodes - 1, 4L, 4L);
  Scratch<2> partial(nodes, 4L);
  FOR(node, 0, nodes - 1) {
    double stay = exp(-lengths(node));
    FOR(a, 0, 4) {
      FOR(b, 0, 4) p(node, a, b) = (1 - stay) * frequencies(b);
      p(node, a, a) += stay;
    }
  }
  double loglik = 0;
  FOR(site, 0, sites) {
    FOR(leaf, 0, taxa) FOR(a, 0, 4) partial(leaf, a) = tips(site, leaf) == a ? 1.0 : 0.0;
    FOR(k, 0, taxa - 1) {
      long left = children(k, 0), right = children(k, 1);
      FOR(a, 0, 4) {
        double from_left = 0, from_right = 0;
        FOR(b, 0, 4) {
          from_left += p(left, a, b) * partial(left, b);
          from_right += p(right, a, b) * partial(right, b);
        }
        partial(taxa + k, a) = from_left * from_right;
      }
    }
    double likelihood = 0;
    FOR(a, 0, 4) likelihood += frequencies(a) * partial(nodes - 1, a);
    loglik += log(likelihood);
  }
  return loglik;
}

INLINE void hll_flux(const double* left, const double* right, double* out) {
  double ul = left[1] / left[0], ur = right[1] / right[0];
  double pl = 0.4 * (left[2] - 0.5 * left[1] * ul), pr = 0.4 * (right[2] - 0.5 * right[1] * ur);
  double cl = sqrt(1.4 * pl / left[0]), cr = sqrt(1.4 * pr / right[0]);
  double sl = fmin(ul - cl, ur - cr), sr = fmax(ul + cl, ur + cr);
  double fl[3] = {left[1], left[1] * ul + pl, ul * (left[2] + pl)};
  double fr[3] = {right[1], right[1] * ur + pr, ur * (right[2] + pr)};
  FOR(k, 0, 3) {
    if (sl >= 0) out[k] = fl[k];
    else if (sr <= 0) out[k] = fr[k];
    else out[k] = (sr * fl[k] - sl * fr[k] + sl * sr * (right[k] - left[k])) / (sr - sl);
  }
}

INLINE double shock_tube(In<2> initial, In<1> density, double dt_over_dx, long steps) {
  long n = initial.shape[0];
  Scratch<2> u(n, 3L), flux(n - 1, 3L);
  FOR(i, 0, n) FOR(k, 0, 3) u(i, k) = initial(i, k);
  FOR(t, 0, steps) {
    FOR(i, 0, n - 1) hll_flux(&u(i, 0), &u(i + 1, 0), &flux(i, 0));
    FOR(i, 1, n - 1) FOR(k, 0, 3) u(i, k) -= dt_over_dx * (flux(i, k) - flux(i - 1, k));
  }
  double misfit = 0;
  FOR(i, 0, n) misfit += square(u(i, 0) - density(i));
  return misfit;
}

INLINE double rna_folding(In<2> pair_energy, In<1> unpaired, Index<1> sequence,
                          double temperature) {
  long n = sequence.shape[0];
  Scratch<2> z(n + 1, n + 1), boltzmann(pair_energy.shape[0], pair_energy.shape[1]);
  FOR(i, 0, n + 1) FOR(j, 0, n + 1) z(i, j) = 1;
  FOR(a, 0, pair_energy.shape[0]) FOR(b, 0, pair_energy.shape[1])
    boltzmann(a, b) = exp(-pair_energy(a, b) / temperature);
  FOR(span, 1, n + 1) FOR(i, 0, n - span + 1) {
    long j = i + span;
    double total = unpaired(j - 1) * z(i, j - 1);
    FOR(k, i, j - 4) total += z(i, k) * boltzmann(sequence(k), sequence(j - 1)) * z(k + 1, j - 1);
    z(i, j) = total;
  }
  return -temperature * log(z(0, n));
}

INLINE double line_integral(In<2> image, double x, double y, double dx, double dy) {
  long ny = image.shape[0], nx = image.shape[1], col = x, row = y;
  long step_x = dx > 0 ? 1 : -1, step_y = dy > 0 ? 1 : -1;
  double next_x = (col + (dx > 0) - x) / dx, next_y = (row + (dy > 0) - y) / dy, t = 0, total = 0;
  while (0 <= col && col < nx && 0 <= row && row < ny) {
    if (next_x < next_y) {
      total += image(row, col) * (next_x - t);
      t = next_x;
      next_x += 1 / fabs(dx);
      col += step_x;
    } else {
      total += image(row, col) * (next_y - t);
      t = next_y;
      next_y += 1 / fabs(dy);
      row += step_y;
    }
  }
  return total;
}

INLINE double tomography(In<2> image, In<2> rays, In<1> counts, double source) {
  double loss = 0;
  FOR(r, 0, rays.shape[0]) {
    double depth = line_integral(image, rays(r, 0), rays(r, 1), rays(r, 2), rays(r, 3));
    loss += source * exp(-depth) + counts(r) * depth;
  }
  return loss;
}

INLINE double sinkhorn(In<1> x, In<1> y, In<1> a, In<1> b, double epsilon, long iterations) {
  long n = x.shape[0], m = y.shape[0];
  Scratch<2> cost(n, m), kernel(n, m);
  Scratch<1> u(n), v(m), column(m);
  FOR(i, 0, n) FOR(j, 0, m) cost(i, j) = square(x(i) - y(j));
  FOR(i, 0, n) FOR(j, 0, m) kernel(i, j) = exp(-cost(i, j) / epsilon);
  FOR(i, 0, n) u(i) = 1;
  FOR(j, 0, m) v(j) = 1;
  FOR(t, 0, iterations) {
    FOR(i, 0, n) {
      double row = 0;
      FOR(j, 0, m) row += kernel(i, j) * v(j);
      u(i) = a(i) / row;
    }
    FOR(j, 0, m) column(j) = 0;
    FOR(i, 0, n) FOR(j, 0, m) column(j) += u(i) * kernel(i, j);
    FOR(j, 0, m) v(j) = b(j) / column(j);
  }
  double total = 0;
  FOR(i, 0, n) FOR(j, 0, m) total += u(i) * kernel(i, j) * v(j) * cost(i, j);
  return total;
}

struct Transform { double m[4][4]; };

INLINE Transform link_transform(double theta, double d, double a, double alpha) {
  double ct = cos(theta), st = sin(theta), ca = cos(alpha), sa = sin(alpha);
  return {{{ct, -st * ca, st * sa, a * ct}, {st, ct * ca, -ct * sa, a * st}, {0, sa, ca, d},
           {0, 0, 0, 1}}};
}

INLINE Transform compose(const Transform& p, const Transform& q) {
  Transform out{};
  FOR(i, 0, 4) FOR(j, 0, 4) FOR(k, 0, 4) out.m[i][j] += p.m[i][k] * q.m[k][j];
  return out;
}

INLINE double robot_arm(In<2> links, In<2> angles, In<2> measured) {
  double error = 0;
  FOR(s, 0, angles.shape[0]) {
    Transform pose{{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}}};
    FOR(j, 0, links.shape[0])
      pose = compose(pose, link_transform(angles(s, j) + links(j, 0), links(j, 1), links(j, 2),
                                          links(j, 3)));
    FOR(k, 0, 3) error += square(pose.m[k][3] - measured(s, k));
  }
  return error;
}

INLINE double equaliser(In<2> sections, double drive, In<1> signal, In<1> wanted) {
  long count = sections.shape[0];
  Scratch<2> state(count, 2L);
  FOR(s, 0, count) state(s, 0) = state(s, 1) = 0;
  double error = 0;
  FOR(t, 0, signal.shape[0]) {
    double x = signal(t);
    FOR(s, 0, count) {
      double y = sections(s, 0) * x + state(s, 0);
      state(s, 0) = sections(s, 1) * x - sections(s, 3) * y + state(s, 1);
      state(s, 1) = sections(s, 2) * x - sections(s, 4) * y;
      x = y;
    }
    x *= drive;
    error += square(x / (1 + fabs(x)) - wanted(t));
  }
  return error / signal.shape[0];
}
