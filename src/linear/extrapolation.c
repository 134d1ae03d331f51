// Anderson extrapolation of the path. It finds the affine combination of the last rounds' steps
// that has the smallest norm, and applies the same combination to their coefficients. Norms scale
// a coefficient by its column's magnitude, so they do not depend on the column's unit.
#include "linear/acceleration.h"

enum { N_STEPS = SB_CYCLE_ROUNDS - 1, N_WEIGHTS = N_STEPS - 1 };

// A smaller pivot, relative to its diagonal entry, is mostly rounding error.
constexpr double MIN_PIVOT = 1e-10;

// `matrix[i][N_WEIGHTS]` is the right-hand side.
typedef struct {
  double matrix[N_WEIGHTS][N_WEIGHTS + 1];
} normal_equations;

static double get_scaled_change(const sb_linear *linear, const double *from, const double *to,
                                int64_t index) {
  double unit = linear->units[index % linear->n_terms];
  return unit > 0 ? (to[index] - from[index]) / unit : 0;
}

static double compute_squared_distance(const sb_linear *linear, const double *from,
                                       const double *to) {
  double sum = 0;
  for (int64_t i = 0; i < linear->n_coefficients; i++) {
    double change = get_scaled_change(linear, from, to, i);
    sum += change * change;
  }
  return sum;
}

// Regresses the last step on the differences of consecutive steps. `past` is indexed by age.
static normal_equations build_equations(const sb_linear *linear, const double *const *past) {
  normal_equations equations = {};
  for (int64_t i = 0; i < linear->n_coefficients; i++) {
    double steps[N_STEPS];
    double row[N_WEIGHTS + 1];
    for (int a = 0; a < N_STEPS; a++) steps[a] = get_scaled_change(linear, past[a + 1], past[a], i);
    for (int a = 0; a < N_WEIGHTS; a++) row[a] = steps[a] - steps[a + 1];
    row[N_WEIGHTS] = steps[0];
    for (int a = 0; a < N_WEIGHTS; a++) {
      for (int b = a; b <= N_WEIGHTS; b++) equations.matrix[a][b] += row[a] * row[b];
    }
  }
  return equations;
}

// Gaussian elimination on the upper triangle. A linearly dependent column gets the weight 0.
static void solve_equations(const normal_equations *equations, double *weights) {
  normal_equations reduced = *equations;
  bool is_independent[N_WEIGHTS];
  for (int a = 0; a < N_WEIGHTS; a++) {
    const double *pivot_row = reduced.matrix[a];
    is_independent[a] = pivot_row[a] > MIN_PIVOT * equations->matrix[a][a];
    for (int b = a + 1; is_independent[a] && b < N_WEIGHTS; b++) {
      for (int c = b; c <= N_WEIGHTS; c++)
        reduced.matrix[b][c] -= pivot_row[b] / pivot_row[a] * pivot_row[c];
    }
  }
  for (int a = N_WEIGHTS; a-- > 0;) {
    double sum = reduced.matrix[a][N_WEIGHTS];
    for (int b = a + 1; b < N_WEIGHTS; b++) sum -= reduced.matrix[a][b] * weights[b];
    weights[a] = is_independent[a] ? sum / reduced.matrix[a][a] : 0;
  }
}

// The L1 penalty has a kink at zero, so a penalised coefficient neither leaves nor crosses zero.
static double extrapolate_coefficient(const sb_linear *linear, const double *const *past,
                                      const double *weights, int64_t index) {
  int64_t term = index % linear->n_terms;
  double current = past[0][index];
  if (linear->units[term] == 0) return current;
  double limit = current;
  for (int a = 0; a < N_WEIGHTS; a++) limit -= weights[a] * (past[a][index] - past[a + 1][index]);
  bool has_kink = term > 0 && linear->config.params->alpha > 0;
  return has_kink && (current == 0 || (limit > 0) != (current > 0)) ? 0 : limit;
}

bool sb_extrapolate_coefficients(sb_linear *linear) {
  const double *past[SB_CYCLE_ROUNDS];
  for (int age = 0; age < SB_CYCLE_ROUNDS; age++) {
    past[age] = sb_get_past_coefficients(linear, age);
    if (!past[age]) return false;
  }
  normal_equations equations = build_equations(linear, past);
  double weights[N_WEIGHTS];
  solve_equations(&equations, weights);
  double *limit = linear->coefficients;
  double alignment = 0;
  for (int64_t i = 0; i < linear->n_coefficients; i++) {
    limit[i] = extrapolate_coefficient(linear, past, weights, i);
    alignment += get_scaled_change(linear, past[0], limit, i) *
                 get_scaled_change(linear, past[N_STEPS], past[0], i);
  }
  // Growing steps extrapolate backwards, against the direction of descent.
  if (alignment > 0 && isfinite(alignment)) return true;
  memcpy(limit, past[0], (size_t)linear->n_coefficients * sizeof *limit);
  return false;
}

bool sb_is_step_shorter(const sb_linear *linear, const double *next) {
  return compute_squared_distance(linear, linear->coefficients, next) <=
         compute_squared_distance(linear, sb_get_past_coefficients(linear, 1),
                                  sb_get_past_coefficients(linear, 0));
}
