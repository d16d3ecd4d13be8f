// The workloads for LLVM Enzyme, with the Numba loop nests. Array expressions are single loops.

constexpr double PI = 3.141592653589793;

INLINE double hmm(In<1> start, In<2> transition, In<2> emission, Index<1> symbols) {
  long states = start.shape[0];
  Scratch<1> alpha(states), fresh(states);
  FOR(j, 0, states) alpha(j) = start(j);
  double loglik = 0;
  FOR(t, 0, symbols.shape[0]) {
    double scale = 0;
    FOR(j, 0, states) {
      double reach = 0;
      FOR(i, 0, states) reach += alpha(i) * transition(i, j);
      fresh(j) = reach * emission(j, symbols(t));
      scale += fresh(j);
    }
    FOR(j, 0, states) alpha(j) = fresh(j) / scale;
    loglik += log(scale);
  }
  return loglik;
}

INLINE double power_flow(In<1> voltage, In<1> angle, Index<1> indptr, Index<1> indices, In<1> g,
                         In<1> b, In<1> p_wanted, In<1> q_wanted) {
  double mismatch = 0;
  FOR(i, 0, voltage.shape[0]) {
    double p = 0, q = 0;
    FOR(at, indptr(i), indptr(i + 1)) {
      long k = indices(at);
      double delta = angle(i) - angle(k), c = cos(delta), s = sin(delta);
      p += voltage(k) * (g(at) * c + b(at) * s);
      q += voltage(k) * (g(at) * s - b(at) * c);
    }
    mismatch += square(voltage(i) * p - p_wanted(i)) + square(voltage(i) * q - q_wanted(i));
  }
  return mismatch;
}

INLINE double phase_field(In<3> initial, In<3> target, double kappa, double dt, long steps) {
  long nx = initial.shape[0], ny = initial.shape[1], nz = initial.shape[2], size = nx * ny * nz;
  Scratch<3> first(nx, ny, nz), second(nx, ny, nz);
  Array<double, 3> phi = first, next = second;
  FOR(i, 0, size) phi.data[i] = next.data[i] = initial.data[i];
  FOR(t, 0, steps) {
    FOR(i, 1, nx - 1) FOR(j, 1, ny - 1) FOR(k, 1, nz - 1) {
      double c = phi(i, j, k);
      double laplacian = phi(i - 1, j, k) + phi(i + 1, j, k) + phi(i, j - 1, k) +
                         phi(i, j + 1, k) + phi(i, j, k - 1) + phi(i, j, k + 1) - 6 * c;
      next(i, j, k) = c + dt * (kappa * laplacian + c - c * c * c);
    }
    double* spare = phi.data;
    phi.data = next.data, next.data = spare;
  }
  double total = 0;
  FOR(i, 0, size) total += square(phi.data[i] - target.data[i]);
  return total;
}

INLINE double eccentric_anomaly(double mean, double e) {
  double anomaly = mean + e * sin(mean), step = 1;
  while (fabs(step) > 1e-12) {
    step = (anomaly - e * sin(anomaly) - mean) / (1 - e * cos(anomaly));
    anomaly -= step;
  }
  return anomaly;
}

INLINE double radial_velocity(In<2> planets, double jitter, In<1> times, In<1> measured,
                              In<1> errors) {
  double total = 0;
  FOR(i, 0, times.shape[0]) {
    double model = 0;
    FOR(p, 0, planets.shape[0]) {
      double e = planets(p, 2), omega = planets(p, 3);
      double phase = (times(i) - planets(p, 4)) / planets(p, 0);
      double anomaly = eccentric_anomaly(2 * PI * (phase - floor(phase)), e);
      double distance = 1 - e * cos(anomaly), cos_f = (cos(anomaly) - e) / distance;
      double sin_f = sqrt(1 - e * e) * sin(anomaly) / distance;
      model += planets(p, 1) * ((cos_f + e) * cos(omega) - sin_f * sin(omega));
    }
    double variance = square(errors(i)) + square(jitter);
    total += 0.5 * (square(measured(i) - model) / variance + log(variance));
  }
  return total;
}

INLINE double det3(double (*a)[3]) {
  return a[0][0] * (a[1][1] * a[2][2] - a[1][2] * a[2][1]) -
         a[0][1] * (a[1][0] * a[2][2] - a[1][2] * a[2][0]) +
         a[0][2] * (a[1][0] * a[2][1] - a[1][1] * a[2][0]);
}

INLINE double neo_hookean(In<2> nodes, Index<2> tets, In<3> rest_inverse, In<1> volumes, double mu,
                          double lam) {
  double edges[3][3], f[3][3], energy = 0;
  FOR(e, 0, tets.shape[0]) {
    FOR(a, 0, 3) FOR(d, 0, 3) edges[d][a] = nodes(tets(e, a + 1), d) - nodes(tets(e, 0), d);
    double stretch = 0;
    FOR(i, 0, 3) FOR(j, 0, 3) {
      f[i][j] = 0;
      FOR(k, 0, 3) f[i][j] += edges[i][k] * rest_inverse(e, k, j);
      stretch += square(f[i][j]);
    }
    double log_j = log(det3(f));
    energy += volumes(e) * (0.5 * mu * (stretch - 3) - mu * log_j + 0.5 * lam * square(log_j));
  }
  return energy;
}

INLINE double libor(In<1> forwards, In<1> vols, In<2> normals, double strike, double delta) {
  long paths = normals.shape[0], expiry = normals.shape[1], n = forwards.shape[0];
  double price = 0;
  FOR(p, 0, paths) {
    Scratch<1> rates(n);
    FOR(i, 0, n) rates(i) = forwards(i);
    FOR(t, 0, expiry) {
      double shock = sqrt(delta) * normals(p, t), drift = 0;
      FOR(i, t + 1, n) {
        double vol = vols(i - t - 1);
        drift += delta * vol * rates(i) / (1 + delta * rates(i));
        rates(i) *= exp(vol * delta * (drift - 0.5 * vol) + vol * shock);
      }
    }
    double growth = 1, annuity = 0;
    FOR(i, expiry, n) {
      growth *= 1 + delta * rates(i);  // Enzyme gets `bond /= ...` wrong here.
      annuity += delta / growth;
    }
    double swap = 1 - 1 / growth - strike * annuity;
    if (swap > 0) {
      FOR(i, 0, expiry) swap /= 1 + delta * rates(i);
      price += swap;
    }
  }
  return price / paths;
}

INLINE double total_variation(In<2> image, In<2> counts, double weight, double epsilon) {
  long n = image.shape[0], m = image.shape[1];
  double roughness = 0, fidelity = 0;
  FOR(i, 0, n - 1) FOR(j, 0, m - 1) {
    double dx = image(i + 1, j) - image(i, j), dy = image(i, j + 1) - image(i, j);
    roughness += sqrt(dx * dx + dy * dy + epsilon * epsilon);
  }
  FOR(i, 0, n) FOR(j, 0, m) fidelity += image(i, j) - counts(i, j) * log(image(i, j));
  return fidelity + weight * roughness;
}

INLINE double kriging(In<1> params, In<2> sites, In<1> values) {
  long n = sites.shape[0], d = sites.shape[1];
  Scratch<2> chol(n, n);
  Scratch<1> z(n);
  FOR(i, 0, n) {
    FOR(j, 0, i) {
      double r2 = 0;
      FOR(k, 0, d) r2 += square((sites(i, k) - sites(j, k)) / params(2 + k));
      double r = sqrt(3 * r2);
      chol(i, j) = params(0) * (1 + r) * exp(-r);
    }
    chol(i, i) = params(0) + params(1);
  }
  FOR(i, 0, n) FOR(j, 0, i + 1) {
    double s = chol(i, j);
    FOR(k, 0, j) s -= chol(i, k) * chol(j, k);
    if (i == j) chol(i, i) = sqrt(s);
    else chol(i, j) = s / chol(j, j);
  }
  double total = 0;
  FOR(i, 0, n) {
    double s = values(i);
    FOR(k, 0, i) s -= chol(i, k) * z(k);
    z(i) = s / chol(i, i);
    total += 0.5 * square(z(i)) + log(chol(i, i));
  }
  return total;
}
