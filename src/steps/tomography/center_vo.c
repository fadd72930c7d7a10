/* Finding the centre after Vo, Drakopoulos, Atwood and Reinhard (2014).
 *
 * Half a turn's sinogram, followed by its mirror image about a trial centre, is a full turn's. If
 * the centre is wrong it has seams, which show in the part of its spectrum that no sample can fill.
 * The score is the mean magnitude there.
 *
 * The transform along the angle is taken once, a frequency at a time. From one trial to the next
 * the mirror image gains or loses one column, so the transform along x is updated by one term. */
#include <stdlib.h>
#include <string.h>

#include "base/arrays.h"
#include "steps/fft/circle.h"
#include "steps/tomography/center_search.h"

/* The seams are strongest at low frequencies. So longer scans are averaged down to MOST_VIEWS, and
 * frequencies above HIGHEST_FREQUENCY are left out, which bounds both the memory and the time. */
enum { MOST_VIEWS = 512, HIGHEST_FREQUENCY = 256, MOST_ROWS = 8, MOST_SAMPLES = 64 };
enum { SMALLEST_SAMPLE = 1 << 17, MOST_WAVES = HIGHEST_FREQUENCY };

#define SIGMA_IN_VIEWS 3.0
/* The sample's radius as a share of the width, which sets the slope of the mask's edge. */
#define RADIUS_SHARE 0.5

typedef struct sinogram {
    int64_t width, view_count, height;
    const int64_t *ranks; /* of each frame among the half turn's views, or -1 */
    float *rows;          /* `height` of them */
    double *view;         /* the one that is being added */
    vxm_center_estimate *estimate;
    bool is_second; /* half of a full turn, so that `estimate` has the first's */
} sinogram;

typedef struct part_table {
    sinogram *all;
    int64_t first, count; /* of frames */
    bool is_last;
} part_table;

typedef struct complex {
    double re, im;
} complex;

/* The parts lie apart, so that loops over them are vectorised. */
typedef struct waves {
    double re[MOST_WAVES], im[MOST_WAVES];
} waves;

/* Of one transform along the angle. */
typedef struct workspace {
    complex *columns, *reversed; /* of the sinogram, and of it upside down */
    double *line, *smooth, *scores;
    /* For the frequencies k along x from 2 on: the present column's factor in the transform. */
    waves turn, step;
    /* For k and for -k: the transform of all that lies unmirrored, and that of the mirrored columns
     * before they are shifted into place. */
    waves fixed[2], moving[2];
    double magnitudes[2][MOST_WAVES];
} workspace;

static complex times(complex a, complex b)
{
    return (complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static complex plus(complex a, complex b, double factor)
{
    return (complex){a.re + factor * b.re, a.im + factor * b.im};
}

static complex conjugate(complex a)
{
    return (complex){a.re, -a.im};
}

static complex turned_back(int64_t part, int64_t whole)
{
    const vxm_direction direction = vxm_direction_of((double)(part % whole) / (double)whole);
    return (complex){direction.cos, -direction.sin};
}

/* The trials put the centre in the middle half of the detector. They are twice the centre. */
static int64_t first_trial(const sinogram *self)
{
    return llrint((double)self->width / 2);
}

static int64_t trial_count(const sinogram *self)
{
    return llrint(1.5 * (double)self->width) - first_trial(self) + 1;
}

static void smooth_sinogram(const sinogram *self, workspace *work)
{
    const int64_t width = self->width, height = self->height;
    const vxm_taps across = vxm_gaussian_taps(1),
                   down = vxm_gaussian_taps(SIGMA_IN_VIEWS * (double)height /
                                            (double)self->view_count);
    for (int round = 0; round < 2; round++) {
        const int64_t length = round ? width : height, pitch = round ? 1 : width;
        for (int64_t i = 0; i < (round ? height : width); i++) {
            float *first = self->rows + i * (round ? width : 1);
            for (int64_t k = 0; k < length; k++)
                work->line[k] = first[k * pitch];
            vxm_smooth_line(round ? &across : &down, work->line, length, work->smooth);
            for (int64_t k = 0; k < length; k++)
                first[k * pitch] = (float)work->smooth[k];
        }
    }
}

/* Of the sinogram padded to a full turn with zeros. */
static void transform_columns(const sinogram *self, int64_t frequency, workspace *work)
{
    memset(work->columns, 0, (size_t)self->width * sizeof *work->columns);
    for (int64_t a = 0; a < self->height; a++) {
        const complex turn = turned_back(a * frequency, 2 * self->height);
        const float *row = self->rows + a * self->width;
        for (int64_t j = 0; j < self->width; j++)
            work->columns[j] = plus(work->columns[j], turn, row[j]);
    }
    const complex last = turned_back((self->height - 1) * frequency, 2 * self->height);
    for (int64_t j = 0; j < self->width; j++)
        work->reversed[j] = times(last, conjugate(work->columns[j]));
}

static complex wave_at(const waves *all, int w)
{
    return (complex){all->re[w], all->im[w]};
}

static void set_wave(waves *all, int w, complex value)
{
    all->re[w] = value.re;
    all->im[w] = value.im;
}

/* Adds a column's term to the transforms at k and at -k. */
static inline void add_term(waves *both, int w, complex column, complex turn)
{
    set_wave(&both[0], w, plus(wave_at(&both[0], w), times(column, turn), 1));
    set_wave(&both[1], w, plus(wave_at(&both[1], w), times(column, conjugate(turn)), 1));
}

static inline double magnitude_at(const workspace *work, int side, int w, complex shift)
{
    const complex whole =
        plus(wave_at(&work->fixed[side], w), times(wave_at(&work->moving[side], w), shift), 1);
    return sqrt(whole.re * whole.re + whole.im * whole.im);
}

static void start_waves(workspace *work, int count, int64_t width, double sign)
{
    memset(work->fixed, 0, sizeof work->fixed);
    memset(work->moving, 0, sizeof work->moving);
    for (int w = 0; w < count; w++) {
        set_wave(&work->turn, w, (complex){1, 0});
        set_wave(&work->step, w, turned_back(w + 2, width));
    }
    for (int64_t j = 0; j < width; j++) {
        const complex column = plus(work->columns[j], work->reversed[j], sign);
        for (int w = 0; w < count; w++) {
            const complex turn = wave_at(&work->turn, w);
            add_term(work->fixed, w, column, turn);
            set_wave(&work->turn, w, times(turn, wave_at(&work->step, w)));
        }
    }
}

/* Trial t has column t - j of the sinogram at column j of the second half turn. Where there is no
 * such column, it has the sinogram upside down, which makes no seam. */
static void score_frequency(const sinogram *self, int64_t frequency, workspace *work)
{
    const int64_t width = self->width, first = first_trial(self), end = first + trial_count(self);
    const int64_t highest =
        vxm_min((int64_t)ceil((double)frequency / (VXM_PI * RADIUS_SHARE)), width / 2);
    const int count = (int)highest - 1;
    const double sign = frequency % 2 ? -1 : 1, weight = frequency < self->height ? 2 : 1;
    start_waves(work, count, width, sign);
    /* At trial t below the width, columns 0 to t are mirrored. From then on they leave again. */
    for (int64_t t = 0; t < end; t++) {
        const double enters = t < width ? sign : -sign;
        const complex column = times(work->columns[t % width], (complex){enters, 0}),
                      filler = times(work->reversed[t % width], (complex){-enters, 0});
        for (int w = 0; w < count; w++) {
            const complex turn = wave_at(&work->turn, w);
            add_term(work->moving, w, column, conjugate(turn));
            add_term(work->fixed, w, filler, turn);
            work->magnitudes[0][w] = magnitude_at(work, 0, w, turn);
            work->magnitudes[1][w] = magnitude_at(work, 1, w, conjugate(turn));
            set_wave(&work->turn, w, times(turn, wave_at(&work->step, w)));
        }
        if (t < first)
            continue;
        /* At half the width, k and -k are one frequency. */
        if (2 * highest == width)
            work->magnitudes[1][count - 1] = 0;
        double sum = 0;
        for (int w = 0; w < count; w++)
            sum += work->magnitudes[0][w] + work->magnitudes[1][w];
        work->scores[t - first] += weight * sum;
    }
}

static void score_trials(const sinogram *self, workspace *work, vxm_center_estimate *estimate)
{
    const int64_t width = self->width, count = trial_count(self);
    smooth_sinogram(self, work);
    const int64_t highest = vxm_min(self->height, HIGHEST_FREQUENCY);
    for (int64_t frequency = vxm_min(20, self->view_count / 10) + 1; frequency <= highest;
         frequency++) {
        transform_columns(self, frequency, work);
        score_frequency(self, frequency, work);
    }
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        best = work->scores[i] < work->scores[best] ? i : best;
    estimate->center = ((double)first_trial(self) + vxm_vertex(work->scores, count, best)) / 2;
    const double least = work->scores[best];
    vxm_sort_doubles(work->scores, count);
    const double median = (work->scores[(count - 1) / 2] + work->scores[count / 2]) / 2;
    /* The least at either end is no centre, but a slope towards one outside the trials. */
    estimate->score = median > 0 && best > 0 && best < count - 1 ? least / median : 1;
    for (int64_t j = 0; j < width; j++) {
        work->line[j] = -INFINITY;
        for (int64_t a = 0; a < self->height; a++)
            /* GCC 12 for aarch64 crashes on fmax here. */
            if (self->rows[a * width + j] > work->line[j])
                work->line[j] = self->rows[a * width + j];
    }
    vxm_find_overflows(work->line, width, estimate->overflows);
}

/* A blank sinogram would be scored on its rounding errors. */
static bool is_blank(const sinogram *self)
{
    float lowest = INFINITY, highest = -INFINITY;
    for (int64_t i = 0; i < self->height * self->width; i++) {
        lowest = fminf(lowest, self->rows[i]);
        highest = fmaxf(highest, self->rows[i]);
    }
    return highest - lowest <= 1e-5F * fabsf(highest);
}

static vxm_status estimate_center(const sinogram *self, vxm_center_estimate *estimate,
                                  vxm_error *error)
{
    *estimate = (vxm_center_estimate){.center = (double)(self->width - 1) / 2, .score = 1};
    if (is_blank(self))
        return VXM_OK;
    const size_t longest = (size_t)vxm_max(self->width, self->height) + 2;
    workspace *work = malloc(sizeof *work);
    complex *complexes = calloc(2 * longest, sizeof *complexes);
    double *reals = calloc(3 * longest, sizeof *reals);
    const bool has_room = work && complexes && reals;
    if (has_room) {
        *work = (workspace){complexes, complexes + longest, reals, reals + longest,
                            .scores = reals + 2 * longest};
        score_trials(self, work, estimate);
    }
    free(reals);
    free(complexes);
    free(work);
    return has_room ? VXM_OK : VXM_FAIL_MEMORY(error);
}

/* A sample that is off the axis biases the two halves of a full turn in opposite ways. */
static vxm_status conclude(const sinogram *self, vxm_error *error)
{
    vxm_center_estimate own, *both = self->estimate;
    VXM_TRY(estimate_center(self, &own, error));
    *both = !self->is_second ? own
                             : (vxm_center_estimate){(both->center + own.center) / 2,
                                                     fmax(both->score, own.score),
                                                     {both->overflows[0] || own.overflows[0],
                                                      both->overflows[1] || own.overflows[1]}};
    return VXM_OK;
}

/* Each view goes to the one or two rows of the sinogram that its share of the half turn covers. */
static vxm_status take_part(vxm_node *node, vxm_error *error)
{
    const part_table *part = node->table;
    const sinogram *self = part->all;
    for (int64_t i = 0; i < part->count; i++) {
        const int64_t rank = self->ranks[part->first + i];
        const double *view = (const double *)node->needs[0]->data + i * self->width;
        if (rank < 0)
            continue;
        if (!vxm_is_finite_line(view, self->width))
            return vxm_refuse_nan(error);
        vxm_despike_line(view, self->width, self->view);
        for (int64_t at = rank * self->height, end = at + self->height; at < end;) {
            const int64_t a = at / self->view_count,
                          next = vxm_min(end, (a + 1) * self->view_count);
            const double share = (double)(next - at) / (double)self->view_count;
            for (int64_t j = 0; j < self->width; j++)
                self->rows[a * self->width + j] += (float)(share * self->view[j]);
            at = next;
        }
    }
    return part->is_last ? conclude(self, error) : VXM_OK;
}

/* Takes one view for each angle of the half turn from `start`, and counts them as evenly spaced. */
static int64_t rank_views(const vxm_circle *circle, double start, int64_t *ranks)
{
    int64_t count = 0;
    double last = -INFINITY;
    for (const vxm_turned_view *view = circle->views; view < circle->views + circle->count;
         view++) {
        const double turned = view->degrees - start + fmin(circle->step, 180) / 2;
        const bool is_taken =
            turned >= 0 && turned < 180 && view->degrees - last > circle->step / 10;
        ranks[view->frame] = is_taken ? count++ : -1;
        last = is_taken ? view->degrees : last;
    }
    return count;
}

static vxm_status add_half_turn(const vxm_center_search *search, bool is_second, vxm_value **last,
                                vxm_error *error)
{
    static const vxm_operator taking = {.kind = VXM_HOST_FUNCTION, .compute = take_part};
    vxm_graph *graph = search->projections->node->graph;
    const int64_t *shape = search->projections->image->shape, width = shape[VXM_X];
    sinogram *all = vxm_graph_allocate(graph, sizeof *all);
    int64_t *ranks = vxm_graph_allocate(graph, shape[VXM_Z] * (int64_t)sizeof *ranks);
    part_table *tables = vxm_graph_allocate(graph, MOST_SAMPLES * (int64_t)sizeof *tables);
    if (!all || !ranks || !tables)
        return VXM_FAIL_MEMORY(error);
    const int64_t views = rank_views(search->circle, is_second ? 180 : 0, ranks),
                  height = vxm_min(views, MOST_VIEWS);
    if (!views)
        return VXM_OK;
    *all = (sinogram){width,
                      views,
                      height,
                      ranks,
                      vxm_graph_allocate(graph, height * width * (int64_t)sizeof(float)),
                      vxm_graph_allocate(graph, width * (int64_t)sizeof(double)),
                      search->estimate,
                      is_second};
    if (!all->rows || !all->view)
        return VXM_FAIL_MEMORY(error);
    int64_t first = 0, end = shape[VXM_Z];
    while (ranks[first] < 0)
        first++;
    while (ranks[end - 1] < 0)
        end--;
    const int64_t each =
        vxm_max(vxm_ceil_div(SMALLEST_SAMPLE, width), vxm_ceil_div(end - first, MOST_SAMPLES));
    const int64_t row_count = vxm_min(shape[VXM_Y], MOST_ROWS);
    const vxm_indices_run rows = {(shape[VXM_Y] - row_count) / 2, row_count, 1};
    for (part_table *table = tables; first < end; first += each, table++) {
        *table = (part_table){all, first, vxm_min(each, end - first), first + each >= end};
        vxm_value *sample;
        VXM_TRY(vxm_add_sample(search, (vxm_indices_run){first, table->count, 1}, rows, true,
                               &sample, error));
        VXM_TRY(vxm_add_link(&taking, &sample, 1, table, last, error));
    }
    return VXM_OK;
}

vxm_status vxm_add_vo_search(const vxm_center_search *search, vxm_value **last, vxm_error *error)
{
    const vxm_circle *circle = search->circle;
    *last = NULL;
    VXM_TRY(add_half_turn(search, false, last, error));
    return circle->views[circle->count - 1].degrees + 3 * circle->step < 360
               ? VXM_OK
               : add_half_turn(search, true, last, error);
}
