// The workloads for LLVM Enzyme, with the Numba loop nests. Array expressions are single loops.

extern "C" double erf(double);

INLINE double cube(double x) { return x * x * x; }

INLINE double gate(double x, double opening, double closing, double dt) {
  return x + dt * (opening * (1 - x) - closing * x);
}

INLINE double neuron(In<1> conductances, In<1> reversals, In<2> stimulus, In<2> recorded,
                     double dt) {
  double g_na = conductances(0), g_k = conductances(1), g_leak = conductances(2);
  double e_na = reversals(0), e_k = reversals(1), e_leak = reversals(2);
  long sweeps = stimulus.shape[0], steps = stimulus.shape[1];
  double error = 0;
  FOR(s, 0, sweeps) {
    double v = -65, m = 0.053, h = 0.596, n = 0.318;
    FOR(t, 0, steps) {
      double alpha_m = 0.1 * (v + 40) / (1 - exp(-(v + 40) / 10));
      double beta_m = 4 * exp(-(v + 65) / 18);
      double alpha_h = 0.07 * exp(-(v + 65) / 20);
      double beta_h = 1 / (1 + exp(-(v + 35) / 10));
      double alpha_n = 0.01 * (v + 55) / (1 - exp(-(v + 55) / 10));
      double beta_n = 0.125 * exp(-(v + 65) / 80);
      m = gate(m, alpha_m, beta_m, dt);
      h = gate(h, alpha_h, beta_h, dt);
      n = gate(n, alpha_n, beta_n, dt);
      double ionic = g_na * cube(m) * h * (v - e_na) + g_k * square(square(n)) * (v - e_k) +
                     g_leak * (v - e_leak);
      v += dt * (stimulus(s, t) - ionic);
      error += square(v - recorded(s, t));
    }
  }
  return error / (sweeps * steps);
}

constexpr long CX[] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, CY[] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
constexpr double WEIGHTS[] = {4. / 9,  1. / 9,  1. / 9,  1. / 9, 1. / 9,
                              1. / 36, 1. / 36, 1. / 36, 1. / 36};

INLINE double lattice_boltzmann(In<2> drag, double omega, double force, long steps) {
  long nx = drag.shape[0], ny = drag.shape[1];
  Scratch<3> first(nx, ny, 9L), second(nx, ny, 9L);
  Array<double, 3> f = first, streamed = second;
  FOR(q, 0, 9) FOR(i, 0, nx) FOR(j, 0, ny) f(i, j, q) = WEIGHTS[q];
  double flux = 0;
  FOR(t, 0, steps) {
    FOR(i, 0, nx) FOR(j, 0, ny) {
      double rho = 0, ux = 0, uy = 0;
      FOR(q, 0, 9) {
        rho += f(i, j, q);
        ux += CX[q] * f(i, j, q);
        uy += CY[q] * f(i, j, q);
      }
      flux += ux;
      ux = (1 - drag(i, j)) * (ux + force) / rho;
      uy = (1 - drag(i, j)) * uy / rho;
      double speed2 = ux * ux + uy * uy;
      FOR(q, 0, 9) {
        double cu = CX[q] * ux + CY[q] * uy;
        double equilibrium = WEIGHTS[q] * rho * (1 + 3 * cu + 4.5 * cu * cu - 1.5 * speed2);
        double relaxed = f(i, j, q) + omega * (equilibrium - f(i, j, q));
        streamed((i + CX[q] + nx) % nx, (j + CY[q] + ny) % ny, q) = relaxed;
      }
    }
    double* old = f.data;
    f.data = streamed.data;
    streamed.data = old;
  }
  return flux / (steps * nx * ny);
}

INLINE double bilinear(In<2> image, double y, double x) {
  long i = y, j = x;
  double dy = y - i, dx = x - j;
  double top = (1 - dx) * image(i, j) + dx * image(i, j + 1);
  double bottom = (1 - dx) * image(i + 1, j) + dx * image(i + 1, j + 1);
  return (1 - dy) * top + dy * bottom;
}

INLINE double registration(In<2> affine, In<2> fixed, In<2> moving, long bins) {
  long height = moving.shape[0], width = moving.shape[1];
  Scratch<2> joint(bins, bins);
  Scratch<1> rows(bins), columns(bins);
  FOR(a, 0, bins) FOR(b, 0, bins) joint(a, b) = 1e-6;
  FOR(i, 0, fixed.shape[0]) FOR(j, 0, fixed.shape[1]) {
    double y = affine(0, 0) * i + affine(0, 1) * j + affine(0, 2);
    double x = affine(1, 0) * i + affine(1, 1) * j + affine(1, 2);
    if (0 <= y && y < height - 1 && 0 <= x && x < width - 1) {
      double level = bilinear(moving, y, x) * (bins - 1);
      long row = fixed(i, j) * bins, column = level;
      joint(row, column) += 1 - (level - column);
      joint(row, column + 1) += level - column;
    }
  }
  double sum = 0, information = 0;
  FOR(a, 0, bins) FOR(b, 0, bins) sum += joint(a, b);
  FOR(a, 0, bins) FOR(b, 0, bins) joint(a, b) /= sum;
  FOR(a, 0, bins) rows(a) = columns(a) = 0;
  FOR(a, 0, bins) FOR(b, 0, bins) rows(a) += joint(a, b);
  FOR(a, 0, bins) FOR(b, 0, bins) columns(b) += joint(a, b);
  FOR(a, 0, bins) FOR(b, 0, bins)
    information += joint(a, b) * log(joint(a, b) / (rows(a) * columns(b)));
  return -information;
}

INLINE double aftershocks(In<1> params, In<1> times, In<1> magnitudes, double horizon) {
  double background = params(0), scale = params(1), alpha = params(2), c = params(3), p = params(4);
  long n = times.shape[0];
  Scratch<1> productivity(n);
  double least = magnitudes(0), loglik = -background * horizon;
  FOR(i, 1, n) least = fmin(least, magnitudes(i));
  FOR(i, 0, n) productivity(i) = scale * exp(alpha * (magnitudes(i) - least));
  FOR(i, 0, n) {
    double rate = background;
    FOR(j, 0, i) rate += productivity(j) / pow(times(i) - times(j) + c, p);
    double tail = pow(c, 1 - p) - pow(horizon - times(i) + c, 1 - p);
    loglik += log(rate) - productivity(i) * tail / (p - 1);
  }
  return -loglik;
}

INLINE double lens(In<1> curvatures, In<1> gaps, In<1> indices, In<1> apertures, In<2> pupil,
                   In<1> fields) {
  double merit = 0;
  FOR(k, 0, fields.shape[0]) {
    long arrived = 0;
    double sum_x = 0, sum_y = 0, sum_r2 = 0;
    FOR(ray, 0, pupil.shape[0]) {
      double x = pupil(ray, 0), y = pupil(ray, 1), z = 0;
      double dx = 0, dy = sin(fields(k)), dz = cos(fields(k));
      bool blocked = false;
      FOR(s, 0, curvatures.shape[0]) {
        double c = curvatures(s), f = c * (x * x + y * y + z * z) - 2 * z;
        double g = dz - c * (dx * x + dy * y + dz * z);
        double cos_in = sqrt(g * g - c * f), path = f / (g + cos_in);
        x += path * dx;
        y += path * dy;
        z += path * dz;
        double ratio = indices(s) / indices(s + 1);
        double cos2_out = 1 - square(ratio) * (1 - square(cos_in));
        if (x * x + y * y > square(apertures(s)) || cos2_out < 0) {
          blocked = true;
          break;
        }
        double bend = sqrt(cos2_out) - ratio * cos_in;
        dx = ratio * dx - bend * c * x;
        dy = ratio * dy - bend * c * y;
        dz = ratio * dz + bend * (1 - c * z);
        z -= gaps(s);
      }
      if (!blocked) {
        x -= z * dx / dz;
        y -= z * dy / dz;
        ++arrived;
        sum_x += x;
        sum_y += y;
        sum_r2 += x * x + y * y;
      }
    }
    merit += sqrt(sum_r2 / arrived - square(sum_x / arrived) - square(sum_y / arrived));
  }
  return merit / fields.shape[0];
}

INLINE double planck(double wavenumber, double temperature) {
  return 1.191e-5 * cube(wavenumber) / (exp(1.4388 * wavenumber / temperature) - 1);
}

INLINE double sounding(In<1> temperature, In<1> humidity, double skin, In<2> dry, In<2> wet,
                       In<1> wavenumbers, In<1> measured) {
  long n = temperature.shape[0];
  Scratch<1> broadening(n), depth(n), cumulative(n), below(n), weights(n);
  FOR(k, 0, n) broadening(k) = sqrt(296 / temperature(k));
  double cost = 0, roughness = 0;
  FOR(c, 0, wavenumbers.shape[0]) {
    double running = 0, radiance = 0;
    FOR(k, 0, n) depth(k) = (dry(c, k) + wet(c, k) * humidity(k)) * broadening(k);
    FOR(k, 0, n) cumulative(k) = running += depth(k);
    FOR(k, 0, n) below(k) = exp(-cumulative(k));
    FOR(k, 0, n) weights(k) = below(k) * (exp(depth(k)) - 1);
    FOR(k, 0, n) radiance += weights(k) * planck(wavenumbers(c), temperature(k));
    radiance += below(n - 1) * planck(wavenumbers(c), skin);
    cost += square(radiance - measured(c));
  }
  FOR(k, 1, n) roughness += square(temperature(k) - temperature(k - 1));
  return cost + 0.1 * roughness;
}

INLINE double reinsurance(double claims, double dispersion, double mu, double sigma,
                          double retention, double limit, long points) {
  Scratch<1> severity(points), total(points), ceded(points);
  double step = (retention + limit) / points, previous = 0;
  FOR(j, 0, points) {
    double cdf = 0.5 * (1 + erf((log((j + 0.5) * step) - mu) / (sigma * sqrt(2))));
    severity(j) = cdf - previous;
    previous = cdf;
  }
  double a = claims / (claims + dispersion), b = (dispersion - 1) * a;
  FOR(k, 0, points) total(k) = 0;
  total(0) = pow((1 - a) / (1 - a * severity(0)), dispersion);
  FOR(k, 1, points) {
    FOR(j, 1, k + 1) total(k) += (a + b * j / k) * severity(j) * total(k - j);
    total(k) /= 1 - a * severity(0);
  }
  double exhausted = 1, mean = 0, second = 0;
  FOR(k, 0, points) ceded(k) = fmax(step * k - retention, 0);
  FOR(k, 0, points) exhausted -= total(k);
  FOR(k, 0, points) mean += total(k) * ceded(k);
  FOR(k, 0, points) second += total(k) * square(ceded(k));
  mean += exhausted * limit;
  return mean + 0.2 * sqrt(second + exhausted * square(limit) - square(mean));
}

INLINE double granular(In<2> positions, In<1> radii, double box, double gravity) {
  long n = radii.shape[0];
  double largest = radii(0), energy = 0;
  FOR(i, 1, n) largest = fmax(largest, radii(i));
  long cells = box / (2 * largest);
  Array<long, 2> head{(long*)__builtin_malloc(8 * cells * cells), {cells, cells}};
  Array<long, 1> following{(long*)__builtin_malloc(8 * n), {n}};
  FOR(a, 0, cells) FOR(b, 0, cells) head(a, b) = -1;
  FOR(i, 0, n) {
    double x = positions(i, 0), y = positions(i, 1);
    long cx = x / box * cells, cy = y / box * cells;
    FOR(a, cx > 0 ? cx - 1 : 0, cx + 2 < cells ? cx + 2 : cells)
      FOR(b, cy > 0 ? cy - 1 : 0, cy + 2 < cells ? cy + 2 : cells)
        for (long j = head(a, b); j >= 0; j = following(j)) {
          double distance2 = square(x - positions(j, 0)) + square(y - positions(j, 1));
          double reach = radii(i) + radii(j);
          if (distance2 < square(reach)) {
            double overlap = reach - sqrt(distance2);
            energy += 0.4 * sqrt(radii(i) * radii(j) / reach) * pow(overlap, 2.5);
          }
        }
    following(i) = head(cx, cy);
    head(cx, cy) = i;
    energy += gravity * cube(radii(i)) * y;
    if (y < radii(i)) energy += 0.4 * sqrt(radii(i)) * pow(radii(i) - y, 2.5);
  }
  __builtin_free(head.data);
  __builtin_free(following.data);
  return energy;
}
