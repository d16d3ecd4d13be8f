// The workloads for LLVM Enzyme, with the Numba loop nests. Array expressions are single loops.

struct Complex { double re, im; };
INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
INLINE Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
INLINE double norm(Complex a) { return a.re * a.re + a.im * a.im; }
INLINE Complex operator/(Complex a, Complex b) {
  return {(a.re * b.re + a.im * b.im) / norm(b), (a.im * b.re - a.re * b.im) / norm(b)};
}
INLINE Complex times_i(Complex a) { return {-a.im, a.re}; }

INLINE double coating(In<1> thickness, In<2> index, In<1> wavelengths, In<1> wanted,
                      double substrate) {
  double merit = 0;
  FOR(w, 0, wavelengths.shape[0]) {
    Complex e{1, 0}, h{substrate, 0};
    for (long layer = thickness.shape[0] - 1; layer >= 0; --layer) {
      Complex n{index(layer, 0), -index(layer, 1)};
      double path = 2 * 3.141592653589793 * thickness(layer) / wavelengths(w);
      double grow = exp(n.im * path), ch = 0.5 * (grow + 1 / grow), sh = 0.5 * (grow - 1 / grow);
      double cr = cos(n.re * path), sr = sin(n.re * path);
      Complex c{cr * ch, -sr * sh}, s{sr * ch, cr * sh};
      Complex next = c * e + times_i(s * h / n);
      h = times_i(n * s * e) + c * h;
      e = next;
    }
    merit += square(norm((e - h) / (e + h)) - wanted(w));
  }
  return merit / wavelengths.shape[0];
}

INLINE double cox(In<1> beta, In<2> covariates, In<1> time, Index<1> event, double ridge) {
  long p = covariates.shape[1], i = covariates.shape[0] - 1;
  double loglik = 0, at_risk = 0, squares = 0;
  while (i >= 0) {
    double now = time(i), tied = 0;
    long deaths = 0;
    while (i >= 0 && time(i) == now) {
      double eta = 0;
      FOR(k, 0, p) eta += covariates(i, k) * beta(k);
      double risk = exp(eta);
      at_risk += risk;
      if (event(i)) {
        ++deaths;
        tied += risk;
        loglik += eta;
      }
      --i;
    }
    FOR(d, 0, deaths) loglik -= log(at_risk - double(d) / deaths * tied);
  }
  FOR(k, 0, p) squares += square(beta(k));
  return 0.5 * ridge * squares - loglik;
}

INLINE double american_puts(double spot, In<1> vols, double rate, In<1> strikes, In<1> expiries,
                            In<1> quantities, long steps) {
  Scratch<1> values(steps + 1), prices(steps + 1);
  double book = 0;
  FOR(o, 0, strikes.shape[0]) {
    double dt = expiries(o) / steps, up = exp(vols(o) * sqrt(dt)), discount = exp(-rate * dt);
    double p = (1 / discount - 1 / up) / (up - 1 / up);
    FOR(j, 0, steps + 1) {
      prices(j) = spot * pow(up, 2 * j - steps);
      values(j) = fmax(strikes(o) - prices(j), 0);
    }
    for (long level = steps - 1; level >= 0; --level) FOR(j, 0, level + 1) {
      prices(j) *= up;
      double hold = discount * (p * values(j + 1) + (1 - p) * values(j));
      values(j) = fmax(hold, strikes(o) - prices(j));
    }
    book += quantities(o) * values(0);
  }
  return book;
}

INLINE double two_stream(In<1> x0, In<1> v0, double length, double dt, long cells, long steps) {
  long n = x0.shape[0];
  Scratch<1> x(n), v(n), rho(cells), field(cells);
  FOR(p, 0, n) x(p) = x0(p);
  FOR(p, 0, n) v(p) = v0(p);
  double dx = length / cells, weight = double(cells) / n, energy = 0;
  FOR(t, 0, steps) {
    FOR(c, 0, cells) rho(c) = 1;
    FOR(p, 0, n) {
      long cell = x(p) / dx;
      double share = x(p) / dx - cell;
      rho(cell % cells) -= weight * (1 - share);
      rho((cell + 1) % cells) -= weight * share;
    }
    field(0) = 0;
    FOR(c, 1, cells) field(c) = field(c - 1) + 0.5 * dx * (rho(c - 1) + rho(c));
    double sum = 0, squares = 0;
    FOR(c, 0, cells) sum += field(c);
    FOR(c, 0, cells) field(c) -= sum / cells;
    FOR(p, 0, n) {
      long cell = x(p) / dx;
      double share = x(p) / dx - cell;
      v(p) -= dt * ((1 - share) * field(cell % cells) + share * field((cell + 1) % cells));
      double moved = x(p) + dt * v(p);
      x(p) = moved - length * floor(moved / length);
    }
    FOR(c, 0, cells) squares += square(field(c));
    energy += 0.5 * dx * squares;
  }
  return energy / steps;
}

INLINE double geopotential(In<2> c, In<2> s, In<2> orbit, In<1> observed) {
  long size = c.shape[0];
  Scratch<2> a(size, size), b(size, size);
  FOR(n, 0, size) FOR(m, 0, size) a(n, m) = b(n, m) = 0;
  FOR(n, 1, size) {
    FOR(m, 0, n) {
      a(n, m) = sqrt(double(4 * n * n - 1) / (n * n - m * m));
      if (m < n - 1) b(n, m) = a(n, m) / a(n - 1, m);
    }
    a(n, n) = sqrt(n == 1 ? 3.0 : double(2 * n + 1) / (2 * n));
  }
  double misfit = 0;
  FOR(i, 0, orbit.shape[0]) {
    double q = 1 / orbit(i, 0), t = q * sin(orbit(i, 1)), u = q * cos(orbit(i, 1));
    double sectoral = q, potential = 0;
    FOR(m, 0, size) {
      if (m > 0) sectoral *= a(m, m) * u;
      double older = 0, legendre = sectoral, even = c(m, m) * legendre, odd = s(m, m) * legendre;
      FOR(n, m + 1, size) {
        double next = a(n, m) * t * legendre - b(n, m) * q * q * older;
        older = legendre;
        legendre = next;
        even += c(n, m) * legendre;
        odd += s(n, m) * legendre;
      }
      potential += even * cos(m * orbit(i, 2)) + odd * sin(m * orbit(i, 2));
    }
    misfit += square(potential - observed(i));
  }
  return misfit;
}

INLINE void thomas(Array<double, 1> lower, Array<double, 1> diagonal, Array<double, 1> upper,
                   Array<double, 1> rhs, Array<double, 1> c, Array<double, 1> x) {
  long n = rhs.shape[0];
  c(0) = upper(0) / diagonal(0);
  x(0) = rhs(0) / diagonal(0);
  FOR(i, 1, n) {
    double pivot = diagonal(i) - lower(i) * c(i - 1);
    c(i) = upper(i) / pivot;
    x(i) = (rhs(i) - lower(i) * x(i - 1)) / pivot;
  }
  for (long i = n - 2; i >= 0; --i) x(i) -= c(i) * x(i + 1);
}

INLINE double permafrost(In<1> conductivity, double latent, In<1> surface, Index<1> sensors,
                         In<2> logged, double dt_over_dz2) {
  long n = conductivity.shape[0];
  Scratch<1> temperature(n), lower(n), diagonal(n), upper(n), rhs(n), work(n);
  FOR(i, 0, n) {
    temperature(i) = -2;
    lower(i) = upper(i) = 0;
    diagonal(i) = 1;
  }
  double misfit = 0;
  FOR(t, 0, surface.shape[0]) {
    rhs(0) = surface(t);
    FOR(i, 1, n) {
      double capacity = 1 + latent / (1 + square(temperature(i)));
      lower(i) = -dt_over_dz2 * conductivity(i - 1);
      upper(i) = i < n - 1 ? -dt_over_dz2 * conductivity(i) : 0.0;
      diagonal(i) = capacity - lower(i) - upper(i);
      rhs(i) = capacity * temperature(i);
    }
    thomas(lower, diagonal, upper, rhs, work, temperature);
    FOR(k, 0, sensors.shape[0]) misfit += square(temperature(sensors(k)) - logged(t, k));
  }
  return misfit;
}

INLINE double dot(const double* a, const double* b, long n) {
  double sum = 0;
  FOR(i, 0, n) sum += a[i] * b[i];
  return sum;
}

INLINE double kalman(In<2> dynamics, In<1> process_noise, In<1> sensor_noise, In<2> sensors,
                     In<2> readings) {
  long n = dynamics.shape[0];
  Scratch<1> first(n), second(n), cross(n);
  Array<double, 1> x = first, moved = second;  // Swapped: with a copy, Enzyme's gradient is wrong.
  Scratch<2> cov(n, n), q(n, n), half(n, n);
  FOR(i, 0, n) x(i) = 0;
  FOR(i, 0, n) FOR(j, 0, n) cov(i, j) = q(i, j) = 0;
  FOR(i, 0, n) {
    cov(i, i) = 1;
    q(i, i) = process_noise(i);
  }
  double total = 0;
  FOR(t, 0, readings.shape[0]) {
    FOR(i, 0, n) moved(i) = dot(&dynamics(i, 0), x.data, n);
    double* old = x.data;
    x.data = moved.data;
    moved.data = old;
    FOR(i, 0, n) FOR(j, 0, n) {
      double sum = 0;
      FOR(k, 0, n) sum += dynamics(i, k) * cov(k, j);
      half(i, j) = sum;
    }
    FOR(i, 0, n) FOR(j, 0, n) cov(i, j) = dot(&half(i, 0), &dynamics(j, 0), n) + q(i, j);
    FOR(k, 0, sensors.shape[0]) {
      const double* h = &sensors(k, 0);
      FOR(i, 0, n) cross(i) = dot(&cov(i, 0), h, n);
      double variance = dot(h, cross.data, n) + sensor_noise(k);
      double innovation = readings(t, k) - dot(h, x.data, n);
      FOR(i, 0, n) x(i) += cross(i) * (innovation / variance);
      FOR(i, 0, n) FOR(j, 0, n) cov(i, j) -= cross(i) * cross(j) / variance;
      total += 0.5 * (log(variance) + square(innovation) / variance);
    }
  }
  return total;
}

INLINE void rotate_y(Array<double, 1> state, long qubit, double angle) {
  double c = cos(0.5 * angle), s = sin(0.5 * angle);
  long stride = 1L << qubit;
  for (long block = 0; block < state.shape[0]; block += 2 * stride) FOR(i, block, block + stride) {
    double zero = state(i), one = state(i + stride);
    state(i) = c * zero - s * one;
    state(i + stride) = s * zero + c * one;
  }
}

INLINE double qubit_circuit(In<2> angles, In<1> coupling, double transverse) {
  long qubits = angles.shape[1], size = 1L << qubits;
  Scratch<1> state(size);
  FOR(i, 0, size) state(i) = 0;
  state(0) = 1;
  FOR(layer, 0, angles.shape[0]) {
    FOR(q, 0, qubits) rotate_y(state, q, angles(layer, q));
    for (long q = layer % 2; q < qubits - 1; q += 2)
      FOR(i, 0, size) if (((i >> q) & 3) == 3) state(i) = -state(i);
  }
  double energy = 0;
  FOR(i, 0, size) {
    FOR(q, 0, qubits) energy -= transverse * state(i) * state(i ^ (1L << q));
    FOR(q, 0, qubits - 1) {
      long parity = ((i >> q) ^ (i >> (q + 1))) & 1;
      energy -= coupling(q) * (1 - 2 * parity) * square(state(i));
    }
  }
  return energy;
}
