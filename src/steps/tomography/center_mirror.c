/* Finding the centre from views that are 180 degrees apart: one is the other, mirrored about it.
 *
 * For each t, twice a centre, column j of one view is compared with column t - j of the other. The
 * score needs only sums over the overlap. Those of one view come from each column's sums, and that
 * of the products is a convolution. */
#include <stdlib.h>

#include "steps/fft/circle.h"
#include "steps/tomography/center_search.h"

enum { MOST_PAIRS = 16, FEWEST_ROWS = 8, MOST_ROWS = 32, LEAST_OVERLAP = 16 };

/* In steps: how far from opposite two views may be, and what counts as exactly opposite. */
#define WIDEST_MISS 1.501
#define NO_MISS 0.02
/* An overlap with less than this share of the whole variance is flat but for rounding. */
#define FLAT_SHARE 1e-10
/* The highest score at which an overlap may win over one that holds only a stripe. */
#define RIVAL_SCORE 0.15

/* ---- Choosing the views ---- */

/* Places count on round the circle, so that they may be negative. */
static vxm_turned_view view_at(const vxm_circle *circle, int64_t place)
{
    const int64_t within = (place % circle->count + circle->count) % circle->count;
    const int64_t turns = (place - within) / circle->count;
    vxm_turned_view view = circle->views[within];
    view.degrees += 360 * (double)turns;
    return view;
}

/* The place of the view that is nearest to lying opposite, and how far beyond that it lies. */
static int64_t opposite_of(const vxm_circle *circle, int64_t place, double *miss)
{
    const double wanted = circle->views[place].degrees + 180;
    int64_t low = place, high = place + circle->count;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        *(view_at(circle, middle).degrees < wanted ? &low : &high) = middle;
    }
    const double before = view_at(circle, low).degrees - wanted,
                 after = view_at(circle, high).degrees - wanted;
    *miss = after <= -before ? after : before;
    return after <= -before ? high : low;
}

static double least_miss(const vxm_circle *circle)
{
    double least = INFINITY, miss;
    for (int64_t place = 0; place < circle->count; place++) {
        opposite_of(circle, place, &miss);
        least = fmin(least, fabs(miss));
    }
    return least;
}

bool vxm_has_opposite_views(const vxm_circle *circle)
{
    return least_miss(circle) <= WIDEST_MISS * circle->step;
}

/* Spreads the pairs over those that are about as nearly opposite as the best. */
static int choose_pairs(const vxm_circle *circle, int64_t *places)
{
    const double widest = fmin(least_miss(circle) + circle->step / 4, WIDEST_MISS * circle->step);
    int64_t candidates = 0;
    int count = 0;
    for (int round = 0; round < 2; round++) {
        const int64_t wanted = vxm_min(candidates, MOST_PAIRS);
        int64_t seen = 0;
        for (int64_t place = 0; place < circle->count; place++) {
            double miss;
            if (opposite_of(circle, place, &miss) >= circle->count || fabs(miss) > widest)
                continue;
            if (count < wanted && seen == count * candidates / wanted)
                places[count++] = place;
            seen++;
        }
        candidates = seen;
    }
    return count;
}

/* A view at another angle: `frame` plus `share` times the difference to `neighbour`. */
typedef struct blend {
    int64_t frame, neighbour;
    double share;
} blend;

/* Interpolates if there is a neighbour on the side of `turn`, and else extrapolates. */
static blend turn_view(const vxm_circle *circle, int64_t place, double turn)
{
    const vxm_turned_view view = view_at(circle, place);
    for (int tries = 0; tries < 2 && fabs(turn) > NO_MISS * circle->step; tries++) {
        const int64_t direction = (turn > 0) == (tries == 0) ? 1 : -1;
        int64_t next = place + direction;
        while (fabs(view_at(circle, next).degrees - view.degrees) < circle->step / 2)
            next += direction;
        const double gap = view_at(circle, next).degrees - view.degrees;
        if (fabs(gap) <= 4 * circle->step)
            return (blend){view.frame, view_at(circle, next).frame, turn / gap};
    }
    return (blend){view.frame, view.frame, 0};
}

/* Few pairs take rows from all over the frame. Many take a band each, which is less to compute. The
 * top and the bottom are left out, since they are often outside the beam. */
static vxm_indices_run choose_rows(int64_t height, int pair, int pair_count)
{
    const bool takes_bands = pair_count > MOST_PAIRS / 4;
    const int64_t count = vxm_min(height, takes_bands ? FEWEST_ROWS : MOST_ROWS);
    const int64_t span = vxm_max(count, height - height / 4), first = (height - span) / 2;
    if (takes_bands)
        return (vxm_indices_run){first + (span - count) * pair / (pair_count - 1), count, 1};
    const int64_t step = span / count;
    return (vxm_indices_run){(height - 1 - (count - 1) * step) / 2, count, step};
}

/* ---- Pooling the rows ---- */

/* Sums over the rows so far, for each column. A and B are the two views of a pair. */
enum { SUM_A, SUM_B, SQUARES_A, SQUARES_B, PRODUCTS, SUM_COUNT };

typedef struct pool {
    int64_t width, length; /* of a row, and of the transform */
    int64_t row_count;
    double level; /* taken off every value, so that variances keep their digits */
    double *sums[SUM_COUNT], *highest;
    double *lines[2], *mixed, *means[2];
    double *re, *im;         /* of the transform */
    double *sum_re, *sum_im; /* of its squares */
    double *cosines, *sines; /* of half a turn */
    double *scores;
    vxm_center_estimate *estimate;
} pool;

typedef struct pair_table {
    pool *all;
    int64_t rows;
    double shares[2];
    bool is_last;
} pair_table;

static vxm_status allocate_pool(vxm_graph *graph, pool *self, vxm_error *error)
{
    for (self->length = 2; self->length < 2 * self->width;)
        self->length *= 2;
    double **const rows[] = {&self->highest, &self->lines[0], &self->lines[1],
                             &self->mixed,   &self->means[0], &self->means[1]};
    double **const transforms[] = {&self->re,      &self->im,    &self->sum_re, &self->sum_im,
                                   &self->cosines, &self->sines, &self->scores};
    const int64_t count = (self->width + 1) * (int64_t)(VXM_COUNT_OF(rows) + SUM_COUNT) +
                          self->length * (int64_t)VXM_COUNT_OF(transforms);
    double *next = vxm_graph_allocate(graph, count * (int64_t)sizeof *next);
    if (!next)
        return VXM_FAIL_MEMORY(error);
    for (size_t i = 0; i < VXM_COUNT_OF(rows); i++, next += self->width + 1)
        *rows[i] = next;
    for (size_t i = 0; i < SUM_COUNT; i++, next += self->width + 1)
        self->sums[i] = next;
    for (size_t i = 0; i < VXM_COUNT_OF(transforms); i++, next += self->length)
        *transforms[i] = next;
    for (int64_t j = 0; j < self->width; j++)
        self->highest[j] = -INFINITY;
    for (int64_t k = 0; k < self->length / 2; k++) {
        const vxm_direction direction = vxm_direction_of((double)k / (double)self->length);
        self->cosines[k] = direction.cos;
        self->sines[k] = direction.sin;
    }
    return VXM_OK;
}

/* The kernels' transform is in float32, which would drown a narrow overlap in the rounding of the
 * whole row. This one leaves the frequencies in bit-reversed order, as the inverse takes them. */
static void transform(const pool *self, double *re, double *im)
{
    for (int64_t half = self->length / 2, pitch = 1; half; half /= 2, pitch *= 2) {
        for (int64_t first = 0; first < self->length; first += 2 * half) {
            for (int64_t k = 0, a = first, b = a + half; k < half; k++, a++, b++) {
                const double c = self->cosines[k * pitch], s = self->sines[k * pitch];
                const double x = re[a] - re[b], y = im[a] - im[b];
                re[a] += re[b];
                im[a] += im[b];
                re[b] = x * c + y * s;
                im[b] = y * c - x * s;
            }
        }
    }
}

static void transform_back(const pool *self, double *re, double *im)
{
    for (int64_t half = 1, pitch = self->length / 2; pitch; half *= 2, pitch /= 2) {
        for (int64_t first = 0; first < self->length; first += 2 * half) {
            for (int64_t k = 0, a = first, b = a + half; k < half; k++, a++, b++) {
                const double c = self->cosines[k * pitch], s = self->sines[k * pitch];
                const double x = re[b] * c - im[b] * s, y = im[b] * c + re[b] * s;
                re[b] = re[a] - x;
                im[b] = im[a] - y;
                re[a] += x;
                im[a] += y;
            }
        }
    }
}

/* Convolving a + ib with itself gives twice the convolution of a and b as the imaginary part. */
static void pool_lines(pool *self)
{
    if (!self->row_count++)
        self->level = self->lines[0][self->width / 2];
    for (int64_t j = 0; j < self->width; j++) {
        const double a = self->re[j] = self->lines[0][j] - self->level;
        const double b = self->im[j] = self->lines[1][j] - self->level;
        const double terms[SUM_COUNT] = {a, b, a * a, b * b, a * b};
        for (int i = 0; i < SUM_COUNT; i++)
            self->sums[i][j + 1] += terms[i];
        self->means[0][j] += a;
        self->means[1][j] += b;
    }
    for (int64_t j = self->width; j < self->length; j++)
        self->re[j] = self->im[j] = 0;
    transform(self, self->re, self->im);
    for (int64_t k = 0; k < self->length; k++) {
        self->sum_re[k] += self->re[k] * self->re[k] - self->im[k] * self->im[k];
        self->sum_im[k] += 2 * self->re[k] * self->im[k];
    }
}

/* ---- Scoring ---- */

/* The columns that both views have if twice the centre is t. */
static int64_t overlap_of(const pool *self, int64_t t)
{
    return vxm_min(t + 1, 2 * self->width - 1 - t);
}

/* With each view as it is, or else with one reversed. The sums are cumulative by now. */
static double score_of(const pool *self, int64_t t, bool reverses, double least_spread)
{
    const int64_t first = vxm_max(0, t - self->width + 1), end = first + overlap_of(self, t);
    const double count = (double)(overlap_of(self, t) * self->row_count);
    double sums[SUM_COUNT];
    for (int i = 0; i < SUM_COUNT; i++)
        sums[i] = self->sums[i][end] - self->sums[i][first];
    const double spread = sums[SQUARES_A] + sums[SQUARES_B] -
                          (sums[SUM_A] * sums[SUM_A] + sums[SUM_B] * sums[SUM_B]) / count;
    const double products =
        reverses ? self->sum_im[t] / (double)(2 * self->length) : sums[PRODUCTS];
    const double covariance = products - sums[SUM_A] * sums[SUM_B] / count;
    return spread > least_spread ? fmax(0, 1 - 2 * covariance / spread) : 1;
}

/* A stripe in the air is its own mirror image, and can score better than the sample does. It gives
 * itself away by being the same in both views. Then a good match over more columns is preferred. */
static int64_t pass_over_stripes(const pool *self, int64_t best, double least_spread)
{
    const double *scores = self->scores;
    while (score_of(self, best, false, least_spread) <= 2 * scores[best] + FLAT_SHARE) {
        int64_t rival = -1;
        for (int64_t t = LEAST_OVERLAP; t < 2 * self->width - LEAST_OVERLAP - 1; t++)
            if (2 * overlap_of(self, t) > 3 * overlap_of(self, best) && scores[t] <= RIVAL_SCORE &&
                scores[t] <= fmin(scores[t - 1], scores[t + 1]) &&
                (rival < 0 || scores[t] < scores[rival]))
                rival = t;
        if (rival < 0)
            break;
        best = rival;
    }
    return best;
}

static vxm_status conclude(pool *self, vxm_error *error)
{
    if (!self->row_count)
        return vxm_refuse_nan(error);
    transform_back(self, self->sum_re, self->sum_im);
    for (int i = 0; i < SUM_COUNT; i++)
        for (int64_t j = 0; j < self->width; j++)
            self->sums[i][j + 1] += self->sums[i][j];
    const double least_spread =
        FLAT_SHARE * (self->sums[SQUARES_A][self->width] + self->sums[SQUARES_B][self->width]);
    const int64_t first = LEAST_OVERLAP - 1, end = 2 * self->width - LEAST_OVERLAP;
    int64_t best = first;
    for (int64_t t = first; t < end; t++) {
        self->scores[t] = score_of(self, t, true, least_spread);
        if (self->scores[t] < self->scores[best])
            best = t;
    }
    best = pass_over_stripes(self, best, least_spread);
    self->estimate->center =
        ((double)first + vxm_vertex(self->scores + first, end - first, best - first)) / 2;
    self->estimate->score = self->scores[best];
    vxm_find_overflows(self->highest, self->width, self->estimate->overflows);
    return VXM_OK;
}

/* It needs each view of the pair, followed by its neighbour. Rows that hold NaN are left out. */
static vxm_status take_pair(vxm_node *node, vxm_error *error)
{
    const pair_table *pair = node->table;
    pool *self = pair->all;
    const int64_t width = self->width, rows_before = self->row_count;
    const vxm_taps taps = vxm_gaussian_taps(1);
    for (int64_t row = 0; row < pair->rows; row++) {
        bool is_finite = true;
        for (size_t side = 0; side < 2; side++) {
            const double *view = (const double *)node->needs[2 * side]->data + row * width,
                         *neighbour = (const double *)node->needs[2 * side + 1]->data + row * width;
            is_finite &= vxm_is_finite_line(view, width) && vxm_is_finite_line(neighbour, width);
            double *line = self->lines[side];
            vxm_despike_line(view, width, self->mixed);
            vxm_despike_line(neighbour, width, line);
            for (int64_t j = 0; j < width; j++)
                self->mixed[j] += pair->shares[side] * (line[j] - self->mixed[j]);
            vxm_smooth_line(&taps, self->mixed, width, line);
        }
        if (is_finite)
            pool_lines(self);
    }
    const double rows = (double)(self->row_count - rows_before);
    for (int64_t j = 0; j < width && rows > 0; j++) {
        self->highest[j] =
            fmax(self->highest[j], fmax(self->means[0][j], self->means[1][j]) / rows);
        self->means[0][j] = self->means[1][j] = 0;
    }
    return pair->is_last ? conclude(self, error) : VXM_OK;
}

static vxm_status add_pair(const vxm_center_search *search, int64_t place, vxm_indices_run rows,
                           pair_table *table, vxm_value **last, vxm_error *error)
{
    static const vxm_operator taking = {.kind = VXM_HOST_FUNCTION, .compute = take_pair};
    double miss;
    const int64_t opposite = opposite_of(search->circle, place, &miss);
    const blend blends[] = {turn_view(search->circle, place, miss / 2),
                            turn_view(search->circle, opposite, -miss / 2)};
    vxm_value *samples[4];
    for (size_t side = 0; side < 2; side++) {
        vxm_value **view = &samples[2 * side];
        table->shares[side] = blends[side].share;
        VXM_TRY(vxm_add_sample(search, (vxm_indices_run){blends[side].frame, 1, 1}, rows, false,
                               view, error));
        view[1] = view[0];
        if (blends[side].neighbour != blends[side].frame)
            VXM_TRY(vxm_add_sample(search, (vxm_indices_run){blends[side].neighbour, 1, 1}, rows,
                                   false, view + 1, error));
    }
    return vxm_add_link(&taking, samples, 4, table, last, error);
}

vxm_status vxm_add_mirror_search(const vxm_center_search *search, vxm_value **last,
                                 vxm_error *error)
{
    vxm_graph *graph = search->projections->node->graph;
    const vxm_image *image = search->projections->image;
    int64_t places[MOST_PAIRS];
    const int count = choose_pairs(search->circle, places);
    pool *all = vxm_graph_allocate(graph, sizeof *all);
    pair_table *tables = vxm_graph_allocate(graph, count * (int64_t)sizeof *tables);
    if (!all || !tables)
        return VXM_FAIL_MEMORY(error);
    *all = (pool){.width = image->shape[VXM_X], .estimate = search->estimate};
    VXM_TRY(allocate_pool(graph, all, error));
    *last = NULL;
    for (int i = 0; i < count; i++) {
        const vxm_indices_run rows = choose_rows(image->shape[VXM_Y], i, count);
        tables[i] = (pair_table){all, rows.count, .is_last = i + 1 == count};
        VXM_TRY(add_pair(search, places[i], rows, &tables[i], last, error));
    }
    return VXM_OK;
}
