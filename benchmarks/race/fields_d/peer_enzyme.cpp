// The workloads for LLVM Enzyme, with the Numba loop nests. Array expressions are single loops.

extern "C" double tan(double);
extern "C" double acos(double);
extern "C" double atan2(double, double);
constexpr double PI = 3.141592653589793;

INLINE double rainfall_runoff(In<2> params, In<2> rain, In<2> temperature, In<1> evaporation,
                              In<2> gauged) {
  long days = rain.shape[1];
  double loss = 0;
  FOR(c, 0, rain.shape[0]) {
    double melt_rate = params(c, 0), capacity = params(c, 1), shape = params(c, 2);
    double percolation = params(c, 3), fast = params(c, 4), slow = params(c, 5);
    double snow = 0, soil = 0.5 * capacity, upper = 0, lower = 10;
    FOR(t, 0, days) {
      double water = 0;
      if (temperature(c, t) < 0) {
        snow += rain(c, t);
      } else {
        double melt = fmin(snow, melt_rate * temperature(c, t));
        snow -= melt;
        water = rain(c, t) + melt;
      }
      double recharge = water * pow(soil / capacity, shape);
      soil += water - recharge;
      soil -= evaporation(t) * fmin(soil / (0.7 * capacity), 1);
      upper += recharge;
      double seepage = fmin(upper, percolation);
      upper -= seepage;
      lower += seepage;
      double quickflow = fast * upper, baseflow = slow * lower;
      upper -= quickflow;
      lower -= baseflow;
      if (gauged(c, t) >= 0) loss += square(quickflow + baseflow - gauged(c, t));
    }
  }
  return loss / days;
}

INLINE double mixed_logit(In<1> mean, In<1> spread, In<4> attributes, Index<2> chosen,
                          In<3> draws) {
  long modes = attributes.shape[2], features = attributes.shape[3];
  Scratch<1> utility(modes), odds(modes), taste(features);
  double loglik = 0;
  FOR(p, 0, attributes.shape[0]) {
    double likelihood = 0;
    FOR(r, 0, draws.shape[1]) {
      FOR(k, 0, features) taste(k) = mean(k) + spread(k) * draws(p, r, k);
      double probability = 1;
      FOR(t, 0, attributes.shape[1]) {
        FOR(m, 0, modes) {
          utility(m) = 0;
          FOR(k, 0, features) utility(m) += taste(k) * attributes(p, t, m, k);
        }
        double sum = 0;
        FOR(m, 0, modes) odds(m) = exp(utility(m));
        FOR(m, 0, modes) sum += odds(m);
        probability *= odds(chosen(p, t)) / sum;
      }
      likelihood += probability;
    }
    loglik += log(likelihood / draws.shape[1]);
  }
  return -loglik;
}

INLINE double turbine_power(double speed) {
  double cut_in = 4, rated = 10, share = (speed - cut_in) / (rated - cut_in);
  if (speed < cut_in) return 0;
  if (speed < rated) return share * share * share;
  return 1;
}

INLINE double wind_farm(In<1> x, In<1> y, In<1> directions, In<1> speeds, In<1> frequencies,
                        double thrust) {
  long n = x.shape[0];
  Scratch<1> along(n), across(n);
  double power = 0;
  FOR(d, 0, directions.shape[0]) {
    double c = cos(directions(d)), s = sin(directions(d));
    FOR(i, 0, n) along(i) = c * x(i) + s * y(i);
    FOR(i, 0, n) across(i) = c * y(i) - s * x(i);
    FOR(i, 0, n) {
      double squares = 1e-12;
      FOR(j, 0, n) {
        double downwind = along(i) - along(j);
        if (downwind <= 0) continue;
        double width = 0.032 * downwind + 0.354, offset = (across(i) - across(j)) / width;
        if (fabs(offset) < 5) {
          double centre = 1 - sqrt(1 - thrust / (8 * square(width)));
          squares += square(centre * exp(-0.5 * square(offset)));
        }
      }
      power += frequencies(d) * turbine_power(speeds(d) * (1 - sqrt(squares)));
    }
  }
  return power;
}

INLINE double groundwater(In<2> log_transmissivity, In<2> recharge, Index<2> wells, In<1> levels,
                          double omega, long sweeps) {
  long ny = recharge.shape[0], nx = recharge.shape[1];
  Scratch<2> t(ny, nx), east(ny, nx - 1), south(ny - 1, nx), head(ny, nx);
  FOR(i, 0, ny) FOR(j, 0, nx) t(i, j) = exp(log_transmissivity(i, j));
  FOR(i, 0, ny) FOR(j, 0, nx - 1) east(i, j) = 2 * t(i, j) * t(i, j + 1) / (t(i, j) + t(i, j + 1));
  FOR(i, 0, ny - 1) FOR(j, 0, nx) south(i, j) = 2 * t(i, j) * t(i + 1, j) / (t(i, j) + t(i + 1, j));
  FOR(i, 0, ny) FOR(j, 0, nx) head(i, j) = 0;
  volatile long hidden = 0;  // Without an opaque offset in the store, Enzyme's gradient is wrong.
  long zero = hidden;
  FOR(sweep, 0, sweeps) FOR(i, 1, ny - 1) FOR(j, 1, nx - 1) {
    double w = east(i, j - 1), e = east(i, j), n = south(i - 1, j), s = south(i, j);
    double inflow = w * head(i, j - 1) + e * head(i, j + 1);
    inflow += n * head(i - 1, j) + s * head(i + 1, j);
    double balanced = (inflow + recharge(i, j)) / (w + e + n + s);
    head(i, j + zero) = head(i, j) + omega * (balanced - head(i, j));
  }
  double misfit = 0;
  FOR(k, 0, wells.shape[0]) misfit += square(head(wells(k, 0), wells(k, 1)) - levels(k));
  return misfit;
}

INLINE long search_sorted(In<1> sorted, double x) {
  long low = 0, high = sorted.shape[0];
  while (low < high) {
    long middle = (low + high) >> 1;
    if (sorted(middle) < x) low = middle + 1;
    else high = middle;
  }
  return low;
}

INLINE double diffraction(In<1> centres, In<1> areas, In<1> caglioti, double mixing,
                          In<1> background, In<1> angles, In<1> counts) {
  long n = angles.shape[0];
  Scratch<1> pattern(n);
  FOR(i, 0, n) pattern(i) = 0;
  FOR(k, 0, background.shape[0])
    FOR(i, 0, n) pattern(i) = pattern(i) * (angles(i) / 90 - 1) + background(k);
  FOR(k, 0, centres.shape[0]) {
    double tangent = tan(0.5 * PI / 180 * centres(k));
    double half = 0.5 * sqrt(caglioti(0) * square(tangent) + caglioti(1) * tangent + caglioti(2));
    long first = search_sorted(angles, centres(k) - 15 * half);
    long last = search_sorted(angles, centres(k) + 15 * half);
    FOR(i, first, last) {
      double z2 = square((angles(i) - centres(k)) / half);
      double lorentz = 1 / (PI * (1 + z2)), gauss = sqrt(log(2) / PI) * exp(-log(2) * z2);
      pattern(i) += areas(k) / half * (mixing * lorentz + (1 - mixing) * gauss);
    }
  }
  double chi2 = 0;
  FOR(i, 0, n) chi2 += square(pattern(i) - counts(i)) / counts(i);
  return chi2;
}

INLINE double recommender(In<2> users, In<2> items, In<1> user_bias, In<1> item_bias,
                          Index<2> pairs, In<1> stars, double ridge) {
  long n = stars.shape[0], rank = users.shape[1];
  double average = 0, loss = 0, squares = 0;
  FOR(r, 0, n) average += stars(r);
  average /= n;
  FOR(r, 0, n) {
    long u = pairs(r, 0), i = pairs(r, 1);
    double predicted = average + user_bias(u) + item_bias(i);
    FOR(k, 0, rank) predicted += users(u, k) * items(i, k);
    loss += square(stars(r) - predicted);
  }
  FOR(k, 0, users.shape[0] * rank) squares += square(users.data[k]);
  FOR(k, 0, items.shape[0] * rank) squares += square(items.data[k]);
  return loss + ridge * squares;
}

struct Vector { double x, y, z; };
INLINE Vector row(In<2> a, long i) { return {a(i, 0), a(i, 1), a(i, 2)}; }
INLINE Vector operator-(Vector a, Vector b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE double dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE double norm(Vector a) { return sqrt(dot(a, a)); }
INLINE Vector cross(Vector a, Vector b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

INLINE double dihedral(Vector a, Vector b, Vector c, Vector d) {
  Vector axis = c - b, first = cross(b - a, axis), second = cross(axis, d - c);
  return atan2(norm(axis) * dot(b - a, second), dot(first, second));
}

INLINE double polymer(In<2> xyz, Index<2> bonds, Index<2> angles, Index<2> torsions,
                      Index<1> kinds, In<2> barriers) {
  double energy = 0;
  FOR(b, 0, bonds.shape[0])
    energy += 260 * square(norm(row(xyz, bonds(b, 0)) - row(xyz, bonds(b, 1))) - 1.53);
  FOR(a, 0, angles.shape[0]) {
    Vector apex = row(xyz, angles(a, 1));
    Vector u = row(xyz, angles(a, 0)) - apex, v = row(xyz, angles(a, 2)) - apex;
    energy += 63 * square(acos(dot(u, v) / sqrt(dot(u, u) * dot(v, v))) - 1.96);
  }
  FOR(t, 0, torsions.shape[0]) {
    double phi = dihedral(row(xyz, torsions(t, 0)), row(xyz, torsions(t, 1)),
                          row(xyz, torsions(t, 2)), row(xyz, torsions(t, 3)));
    FOR(n, 0, barriers.shape[1])
      energy += barriers(kinds(t), n) * (1 + cos((n + 1) * phi - n * PI));
  }
  return energy;
}

INLINE double interpolate(double x, In<1> knots, In<1> values) {
  long k = search_sorted(knots, x);
  if (k == 0) return values(0);
  if (k == knots.shape[0]) return values(k - 1);
  double share = (x - knots(k - 1)) / (knots(k) - knots(k - 1));
  return values(k - 1) + share * (values(k) - values(k - 1));
}

INLINE double yield_curve(In<1> zeros, In<1> spreads, In<1> knots, Index<1> starts, In<1> times,
                          In<1> amounts, Index<1> issuer, In<1> quotes, double smoothing) {
  Scratch<1> rates(times.shape[0]);
  FOR(k, 0, times.shape[0]) rates(k) = interpolate(times(k), knots, zeros);
  double loss = 0, bending = 0;
  FOR(b, 0, quotes.shape[0]) {
    double price = 0, duration = 0;
    FOR(k, starts(b), starts(b + 1)) {
      double value = amounts(k) * exp(-(rates(k) + spreads(issuer(b))) * times(k));
      price += value;
      duration += times(k) * value;
    }
    loss += square((price - quotes(b)) / duration);
  }
  FOR(k, 1, knots.shape[0] - 1)
    bending += square((zeros(k + 1) - zeros(k)) / (knots(k + 1) - knots(k)) -
                      (zeros(k) - zeros(k - 1)) / (knots(k) - knots(k - 1)));
  return loss + smoothing * bending;
}
