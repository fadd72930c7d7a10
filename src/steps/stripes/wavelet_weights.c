/* The table of the wavelet filter. A component's weights are its sine or cosine, taken from its
 * level back to the views by the transposes of the low-pass filters. */
#include <stdlib.h>

#include "steps/stripes/wavelet.h"

enum { SET = VXM_WEIGHT_SET, TAPS = VXM_WAVELET_TAPS };

#define LARGEST_TABLE (256 * VXM_MIB)
/* A harmonic that is damped by a smaller share than this is left alone. */
#define LEAST_DAMPING 5e-8

/* Daubechies's minimum-phase filter with 15 vanishing moments. */
static const float db15[TAPS] = {
    4.538537362e-03F,  4.674339489e-02F,  2.060238640e-01F,  4.926317717e-01F,  6.458131404e-01F,
    3.390025355e-01F,  -1.932041396e-01F, -2.888825966e-01F, 6.528295285e-02F,  1.901467140e-01F,
    -3.966617656e-02F, -1.111209360e-01F, 3.387714392e-02F,  5.478055058e-02F,  -2.576700733e-02F,
    -2.081005017e-02F, 1.508391803e-02F,  5.101000360e-03F,  -6.487734560e-03F, -2.417564908e-04F,
    1.943323980e-03F,  -3.734823541e-04F, -3.595652444e-04F, 1.558964899e-04F,  2.579269916e-05F,
    -2.813329627e-05F, 3.362987182e-06F,  1.811270408e-06F,  -6.316882326e-07F, 6.133359913e-08F};

typedef float quad __attribute__((vector_size(16)));
enum { QUADS = 2 * SET / 4 };

/* A set of components, at one place along the views of some level. */
typedef union weights {
    struct {
        float analysis[SET], synthesis[SET];
    };
    quad quads[QUADS];
} weights;

static int halved(int length, int times)
{
    for (; times > 0; times--)
        length = (length + 1) / 2;
    return length;
}

/* A level's components are the constant, and then the cosine and sine of each harmonic. */
static void add_waves(weights *band, int length, const vxm_wavelet *wavelet, int level, int set,
                      double sigma)
{
    const int end = (int)vxm_min(wavelet->first[level + 1], set + SET);
    for (int c = (int)vxm_max(wavelet->first[level], set); c < end; c++) {
        const int number = c - wavelet->first[level], harmonic = (number + 1) / 2;
        const double damping = exp(-0.5 * (harmonic / sigma) * (harmonic / sigma));
        const double scale = damping * (harmonic && 2 * harmonic != length ? 2 : 1) / length;
        const double step = 2 * M_PI * harmonic / length, cosine = cos(step), sine = sin(step);
        double wave = number % 2 || !number, behind = wave - 1; /* by a quarter of a period */
        for (int i = 0; i < length; i++) {
            band[i].analysis[c - set] = (float)wave;
            band[i].synthesis[c - set] = (float)(scale * wave);
            const double next = wave * cosine - behind * sine;
            behind = behind * cosine + wave * sine;
            wave = next;
        }
    }
}

/* `to` has room for an even length. */
static void double_weights(weights *to, int length, const weights *from)
{
    const int count = halved(length, 1);
    for (int j = 0; j < 2 * count; j++) {
        quad sums[QUADS] = {{0}};
        for (int t = j % 2, i = vxm_last_tapping(j, count); t < TAPS; t += 2) {
            UNROLL
            for (int q = 0; q < QUADS; q++)
                sums[q] += db15[t] * from[i].quads[q];
            i = (i ? i : count) - 1;
        }
        memcpy(to[j].quads, sums, sizeof sums);
    }
    /* Analysis reads the last of an odd length twice, while synthesis drops the extra place. */
    for (int c = 0; length % 2 && c < SET; c++)
        to[length - 1].analysis[c] += to[length].analysis[c];
}

/* `coarse` and `fine` each have room for the views and one more. */
static void fill_set(vxm_wavelet *wavelet, int views, int set, double sigma, weights *coarse,
                     weights *fine)
{
    int level = wavelet->depth - 1;
    while (wavelet->first[level] >= set + SET)
        level--;
    memset(fine, 0, (size_t)halved(views, level + 1) * sizeof *fine);
    for (; level >= 0; level--) {
        weights *band = fine;
        fine = coarse;
        coarse = band;
        add_waves(band, halved(views, level + 1), wavelet, level, set, sigma);
        double_weights(fine, halved(views, level), band);
    }
    float *analysis = (float *)((char *)wavelet + wavelet->analysis) + (int64_t)set * views;
    float *synthesis = (float *)((char *)wavelet + wavelet->synthesis);
    for (int view = 0; view < views; view++) {
        memcpy(analysis + view * SET, fine[view].analysis, sizeof fine->analysis);
        for (int c = set; c < set + SET && c < wavelet->components; c++)
            synthesis[(view / SET * wavelet->components + c) * SET + view % SET] =
                fine[view].synthesis[c - set];
    }
}

static vxm_wavelet describe(int views, int width, double sigma, int depth)
{
    vxm_wavelet wavelet = {.depth = depth};
    const int harmonics = (int)(sigma * sqrt(-2 * log(LEAST_DAMPING)));
    for (int level = 0; level <= depth; level++) {
        wavelet.first[level] = wavelet.components;
        if (level < depth)
            wavelet.components += (int)vxm_min(2 * harmonics + 1, halved(views, level + 1));
        wavelet.width[level] = halved(width, level);
        wavelet.start[level] = wavelet.pitch;
        wavelet.pitch += (int32_t)vxm_round_up(wavelet.width[level], level ? 16 : VXM_WAVELET_BAND);
    }
    for (int t = 0; t < TAPS; t++) {
        wavelet.low[t] = db15[t];
        wavelet.high[t] = t % 2 ? -db15[TAPS - 1 - t] : db15[TAPS - 1 - t];
    }
    return wavelet;
}

vxm_status vxm_set_up_wavelet(vxm_node *node, double sigma, int depth, vxm_error *error)
{
    const int views = (int)node->in.shape[VXM_Z];
    vxm_wavelet wavelet = describe(views, (int)node->in.shape[VXM_X], sigma, depth);
    int64_t bytes = 0;
    vxm_reserve(&bytes, 1, sizeof wavelet);
    const int64_t analysis =
        vxm_reserve(&bytes, vxm_round_up(wavelet.components, SET) * views, sizeof(float));
    const int64_t synthesis =
        vxm_reserve(&bytes, vxm_round_up(views, SET) * wavelet.components, sizeof(float));
    if (bytes > LARGEST_TABLE)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "sigma %g and depth %d need %s of weights for %d views, and the limit is "
                        "%s: lower one of them",
                        sigma, depth, vxm_size_string(bytes).text, views,
                        vxm_size_string(LARGEST_TABLE).text);
    wavelet.analysis = (int32_t)analysis;
    wavelet.synthesis = (int32_t)synthesis;
    VXM_TRY(vxm_node_table(node, bytes, error));
    *(vxm_wavelet *)node->table = wavelet;
    node->operations += 10 + 2 * wavelet.components;

    weights *room = malloc(2 * ((size_t)views + 1) * sizeof *room);
    if (!room)
        return VXM_FAIL_MEMORY(error);
    for (int set = 0; set < wavelet.components; set += SET)
        fill_set(node->table, views, set, sigma, room, room + views + 1);
    free(room);
    return VXM_OK;
}
