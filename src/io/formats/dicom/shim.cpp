/* GDCM, as a program of its own: see storage/shim.h. */
#include <gdcmCSAHeader.h>
#include <gdcmExplicitDataElement.h>
#include <gdcmImplicitDataElement.h>
#include <gdcmJPEG2000Codec.h>
#include <gdcmJPEGCodec.h>
#include <gdcmJPEGLSCodec.h>
#include <gdcmMediaStorage.h>
#include <gdcmReader.h>
#include <gdcmSequenceOfFragments.h>
#include <gdcmSequenceOfItems.h>
#include <gdcmSwapper.h>

#include <algorithm>
#include <cmath>
#include <cstring>

extern "C" {
#include "io/formats/dicom/shim.h"
#include "io/storage/shim_main.h"
}

namespace
{

using gdcm::DataSet, gdcm::Tag, std::string, std::vector;
using Photometric = gdcm::PhotometricInterpretation;
using Syntax = gdcm::TransferSyntax;

const Tag PIXEL_DATA(0x7fe00010), FLOAT_DATA(0x7fe00008), DOUBLE_DATA(0x7fe00009),
    PER_FRAME_GROUPS(0x52009230);
const std::set<Tag> PIXEL_TAGS = {PIXEL_DATA, FLOAT_DATA, DOUBLE_DATA};
const char UNKNOWN_COMPRESSION[] =
    "voxmill does not read its compression: decompress it with pydicom";

void require(bool condition, const char *reason = nullptr)
{
    if (!condition)
        vxm_shim_refuse(reason);
}

struct Unsupported {
    const char *reason;
};

void support(bool condition, const char *reason)
{
    if (!condition)
        throw Unsupported{reason};
}

/* The parent's file as a stream. */
class Input : std::streambuf, public std::istream
{
  public:
    explicit Input(int64_t bytes) : std::istream(this), size(bytes)
    {
    }
    bool has_met_end() const
    {
        return met_end;
    }

  private:
    bool met_end = false;
    int64_t size, start = 0; /* `start` is the offset of eback() */

    int underflow() override
    {
        const char *data = nullptr;
        start += gptr() - eback();
        const int64_t bytes = vxm_shim_peek(start, &data);
        char *first = const_cast<char *>(data);
        setg(first, first, first + bytes);
        met_end |= !bytes;
        return bytes ? (unsigned char)*data : EOF;
    }

    std::streampos seekoff(std::streamoff by, seekdir from, openmode) override
    {
        start = by + (from == beg ? 0 : from == end ? size : start + (gptr() - eback()));
        setg(nullptr, nullptr, nullptr);
        return start;
    }

    std::streampos seekpos(std::streampos to, openmode mode) override
    {
        return seekoff(to, beg, mode);
    }
};

/* ---- Attributes ---- */

string bytes_of(const gdcm::ByteValue *value)
{
    return value && value->GetLength() ? string(value->GetPointer(), value->GetLength()) : "";
}

string bytes_of(const DataSet &set, uint32_t tag)
{
    return bytes_of(set.GetDataElement(Tag(tag)).GetByteValue());
}

string text_of(const DataSet &set, uint32_t tag)
{
    const string text = bytes_of(set, tag).c_str();
    return text.substr(0, text.find_last_not_of(' ') + 1);
}

/* Decimals between backslashes. */
vector<double> parse_numbers(string text)
{
    std::replace(text.begin(), text.end(), '\\', ' ');
    std::replace(text.begin(), text.end(), '\0', ' ');
    std::replace(text.begin(), text.end(), ',', '.');
    vector<double> numbers;
    const char *at = text.c_str();
    for (char *end; *(at += strspn(at, " ")); at = end) {
        numbers.push_back(strtod(at, &end));
        if (end == at || !std::isfinite(numbers.back()))
            return {NAN};
    }
    return numbers;
}

/* Each of these leaves `to` alone unless the set has the attribute. */
bool take(const DataSet &set, uint32_t tag, double *to, size_t count = 1)
{
    const vector<double> numbers = parse_numbers(bytes_of(set, tag));
    if (numbers.empty())
        return false;
    require(numbers.size() >= count && std::isfinite(numbers[0]));
    std::copy_n(numbers.begin(), count, to);
    return true;
}

template <typename Stored, typename To>
void take_binary(const DataSet &set, uint32_t tag, To *to, size_t most = 1)
{
    const string bytes = bytes_of(set, tag);
    for (size_t i = 0; i < most && (i + 1) * sizeof(Stored) <= bytes.size(); i++) {
        Stored value;
        memcpy(&value, &bytes[i * sizeof value], sizeof value);
        require(std::isfinite((double)value));
        to[i] = value;
    }
}

/* For what only orders frames. Anonymisers leave words there, and old files colons. */
void take_key(const DataSet &set, uint32_t tag, double *to)
{
    string text = text_of(set, tag);
    text.erase(std::remove(text.begin(), text.end(), ':'), text.end());
    const double number = atof(text.c_str());
    if (!text.empty() && std::isfinite(number))
        *to = number;
}

template <typename Visit> void each_item(const DataSet &set, uint32_t tag, Visit visit)
{
    const gdcm::DataElement &element = set.GetDataElement(Tag(tag));
    const auto items = element.IsEmpty() ? nullptr : element.GetValueAsSQ();
    for (size_t i = 1; items && i <= items->GetNumberOfItems(); i++)
        visit(items->GetItem(i).GetNestedDataSet());
}

bool has_word(const string &words, const string &word)
{
    return ("\\" + words + "\\").find("\\" + word + "\\") != string::npos;
}

void take_component(const DataSet &set, vxm_dicom_frame &frame)
{
    /* Philips marks Dixon images as magnitudes too, so the later rows win. */
    static const char *const names[][3] = {{"M", "MAGNITUDE", "magnitude"},
                                           {"P", "PHASE", "phase"},
                                           {"R", "REAL", "real"},
                                           {"I", "IMAGINARY", "imaginary"},
                                           {"W", "WATER", "water"},
                                           {"F", "FAT", "fat"},
                                           {"IP", "IN_PHASE", "in phase"},
                                           {"OP", "OUT_OF_PHASE", "opposed"},
                                           {"ADC", "ADC_MAP", "ADC"},
                                           {"T2 MAP", "T2_STAR MAP", "T2 map"},
                                           {"B0 MAP", "FIELD_MAP", "B0 map"}};
    const string words = text_of(set, 0x00080008) + "\\" + text_of(set, 0x00089007) + "\\" +
                         text_of(set, 0x00089208); /* ImageType, FrameType, ComplexImageComponent */
    for (const auto &name : names)
        if (has_word(words, name[0]) || has_word(words, name[1]))
            strcpy(frame.component, name[2]);
    int16_t kind = -1; /* GE says it here alone */
    if (text_of(set, 0x00430010) == "GEMS_PARM_01")
        take_binary<int16_t>(set, 0x0043102f, &kind);
    if (kind >= 0 && kind < 4 && !*frame.component)
        strcpy(frame.component, names[kind][2]);
}

/* A classic file has these at its top level, and an enhanced one in its functional groups. */
void take_attributes(const DataSet &set, vxm_dicom_frame &frame)
{
    frame.has_position |= take(set, 0x00200032, frame.position, 3);
    take(set, 0x00200037, frame.orientation, 6);
    take(set, 0x00280030, frame.pixel_spacing, 2);
    take(set, 0x00180050, &frame.thickness);
    take(set, 0x00180088, &frame.slice_spacing);
    take(set, 0x00281053, &frame.slope);
    take(set, 0x3004000e, &frame.slope); /* DoseGridScaling */
    take(set, 0x00281052, &frame.intercept);
    take(set, 0x00180081, &frame.echo_time);
    take_binary<double>(set, 0x00189082, &frame.echo_time);
    take(set, 0x00180080, &frame.repetition_time);
    take(set, 0x00180082, &frame.inversion_time);
    take_binary<double>(set, 0x00189079, &frame.inversion_time);
    take(set, 0x00181060, &frame.trigger_time);
    take_binary<double>(set, 0x00209153, &frame.trigger_time);
    frame.is_echo_planar |=
        has_word(text_of(set, 0x00180020), "EP") || text_of(set, 0x00189018) == "YES";
    take(set, 0x00181063, &frame.frame_time);
    take(set, 0x00181314, &frame.flip_angle);
    take_key(set, 0x00200013, &frame.instance);
    take_key(set, 0x00200100,
             &frame.order[VXM_DICOM_TEMPORAL_POSITION]); /* TemporalPositionIdentifier */
    take_binary<uint32_t>(set, 0x00209128,
                          &frame.order[VXM_DICOM_TEMPORAL_POSITION]); /* TemporalPositionIndex */
    take_key(set, 0x00080022, &frame.order[VXM_DICOM_DATE]);          /* AcquisitionDate */
    take_key(set, 0x00080032, &frame.order[VXM_DICOM_TIME]);          /* AcquisitionTime */
    take_key(set, 0x0008002a, &frame.order[VXM_DICOM_TIME]);          /* AcquisitionDateTime */
    take_key(set, 0x00189074, &frame.order[VXM_DICOM_TIME]);          /* FrameAcquisitionDateTime */
    take_key(set, 0x00200012, &frame.order[VXM_DICOM_ACQUISITION]);   /* AcquisitionNumber */
    frame.order[VXM_DICOM_TRIGGER] = frame.trigger_time;
    frame.order[VXM_DICOM_INSTANCE] = frame.instance;
    take_binary<uint32_t>(set, 0x00209157, &frame.order[VXM_DICOM_DIMENSIONS],
                          4); /* DimensionIndexValues */
    take_component(set, frame);
    each_item(set, 0x00283000, [](const DataSet &) {
        support(false, "its values go through a modality look-up table, which voxmill does not "
                       "apply: convert it with pydicom");
    });
}

void take_groups(const DataSet &groups, vxm_dicom_frame &frame)
{
    /* MR timing, echo, modifier and frame type; cardiac trigger; frame content; plane position and
     * orientation; pixel measures; value transformation. */
    for (const uint32_t group : {0x00189112, 0x00189114, 0x00189115, 0x00189226, 0x00189118,
                                 0x00209111, 0x00209113, 0x00209116, 0x00289110, 0x00289145})
        each_item(groups, group, [&](const DataSet &set) { take_attributes(set, frame); });
}

vector<double> normal_of(const double *o)
{
    return {o[1] * o[5] - o[2] * o[4], o[2] * o[3] - o[0] * o[5], o[0] * o[4] - o[1] * o[3]};
}

vxm_dicom_frame shared_attributes(const DataSet &set)
{
    vxm_dicom_frame shared = {};
    shared.slope = 1;
    take_attributes(set, shared);
    each_item(set, 0x52009229, [&](const DataSet &groups) { take_groups(groups, shared); });
    /* One position does not say where several frames lie. */
    shared.has_position &= atof(text_of(set, 0x00280008).c_str()) <= 1;
    return shared;
}

/* `frames` has those whose groups were read already, and are not in `set`. */
void describe_frames(const DataSet &set, size_t count, vector<vxm_dicom_frame> &frames)
{
    const vxm_dicom_frame shared = shared_attributes(set);
    each_item(set, PER_FRAME_GROUPS.GetElementTag(),
              [&](const DataSet &groups) { take_groups(groups, frames.emplace_back(shared)); });
    require(frames.empty() || frames.size() == count);
    frames.resize(count, shared);
    /* A SPECT volume states the place of its first slice with its detector's. */
    if (has_word(text_of(set, 0x00080008), "RECON TOMO") && count && !frames[0].has_position &&
        shared.slice_spacing != 0) {
        vxm_dicom_frame first = shared;
        each_item(set, 0x00540022,
                  [&](const DataSet &detector) { take_attributes(detector, first); });
        for (size_t f = 0; first.has_position && f < count; f++) {
            frames[f] = first;
            for (int i = 0; i < 3; i++)
                frames[f].position[i] +=
                    (double)f * first.slice_spacing * normal_of(first.orientation)[i];
        }
    }
    const vector<double> depths = parse_numbers(bytes_of(set, 0x3004000c)); /* of a dose grid */
    for (size_t f = 0; depths.size() == count && f < count; f++) {
        frames[f].has_position = std::isfinite(depths[0]);
        for (int i = 0; i < 3; i++)
            frames[f].position[i] += (depths[f] - depths[0]) * normal_of(shared.orientation)[i];
    }
}

void describe_mosaic(const DataSet &set, const vxm_dicom_frame &frame, vxm_dicom_pixels &pixels)
{
    gdcm::CSAHeader csa;
    const gdcm::PrivateTag &tag = csa.GetCSAImageHeaderInfoTag();
    const bool has_csa = set.FindDataElement(tag) && !set.GetDataElement(tag).IsEmpty() &&
                         csa.LoadFromDataElement(set.GetDataElement(tag));
    const auto numbers = [&](const char *name) {
        return parse_numbers(has_csa && csa.FindCSAElementByName(name)
                                 ? bytes_of(csa.GetCSAElementByName(name).GetByteValue())
                                 : "");
    };
    take_binary<uint16_t>(set, 0x0019100a, &pixels.mosaic_slices);
    const vector<double> count = numbers("NumberOfImagesInMosaic"),
                         given = numbers("SliceNormalVector"),
                         normal = normal_of(frame.orientation);
    if (!count.empty() && count[0] >= 1 && count[0] < 65536)
        pixels.mosaic_slices = (int)count[0];
    support(pixels.mosaic_slices, "is a mosaic, but Siemens' private attributes that count its "
                                  "slices are gone: export it again with them");
    /* Unless it says otherwise, Siemens counts slices towards the left, the back or the head. */
    pixels.mosaic_runs_backwards =
        (given.size() == 3
             ? given[0] * normal[0] + given[1] * normal[1] + given[2] * normal[2]
             : *std::max_element(normal.begin(), normal.end(),
                                 [](double a, double b) { return fabs(a) < fabs(b); })) < 0;
}

/* ---- Where the frames are ---- */

struct Item {
    uint32_t tag, bytes;
};
constexpr uint32_t FRAGMENT = 0xe000fffe, END_OF_FRAGMENTS = 0xe0ddfffe, UNDEFINED = 0xffffffff;

Item item_at(int64_t offset)
{
    Item item;
    require(vxm_shim_read(&item, sizeof item, offset), VXM_SHIM_TRUNCATED);
    require(item.tag == FRAGMENT || item.tag == END_OF_FRAGMENTS);
    return item;
}

/* A frame may be cut into several fragments, and the table of offsets before them may be empty. So
 * a frame starts with the fragment that starts a JPEG or JPEG 2000 stream. */
vector<int64_t> find_fragments(int64_t offset, size_t frames)
{
    vector<int64_t> fragments, starts;
    offset += 8 + (int64_t)item_at(offset).bytes;
    for (Item item; (item = item_at(offset)).tag == FRAGMENT; offset += 8 + (int64_t)item.bytes) {
        char magic[3] = "";
        vxm_shim_read(magic, sizeof magic, offset + 8);
        if (fragments.empty() || (frames > 1 && (!memcmp(magic, "\xff\xd8\xff", 3) ||
                                                 !memcmp(magic, "\xff\x4f\xff", 3))))
            starts.push_back(offset);
        fragments.push_back(offset);
    }
    if (fragments.size() == frames)
        starts = fragments;
    require(starts.size() == frames);
    starts.push_back(offset);
    return starts;
}

bool is_ybr(int photometric)
{
    return photometric == Photometric::YBR_FULL || photometric == Photometric::YBR_FULL_422;
}

vxm_dicom_pixels describe_pixels(const gdcm::File &file, bool is_float)
{
    const DataSet &set = file.GetDataSet();
    const Syntax syntax = file.GetHeader().GetDataSetTransferSyntax();
    vxm_dicom_pixels pixels = {};
    int bits = 0, is_signed = 0;
    pixels.samples = 1;
    take_binary<uint16_t>(set, 0x00280002, &pixels.samples);
    take_binary<uint16_t>(set, 0x00280006, &pixels.is_planar);
    take_binary<uint16_t>(set, 0x00280010, &pixels.rows);
    take_binary<uint16_t>(set, 0x00280011, &pixels.columns);
    take_binary<uint16_t>(set, 0x00280100, &bits);
    pixels.bits_stored = bits;
    if (!is_float)
        take_binary<uint16_t>(set, 0x00280101, &pixels.bits_stored);
    take_binary<uint16_t>(set, 0x00280103, &is_signed);
    require(pixels.rows && pixels.columns && (pixels.samples == 1 || pixels.samples == 3) &&
            pixels.bits_stored && pixels.bits_stored <= bits && is_signed < 2);
    support(is_float ? bits == 32 || bits == 64 : bits == 8 || bits == 16 || bits == 32,
            "its pixels have neither 8, 16 nor 32 bits: convert it with pydicom");
    const string colours = text_of(set, 0x00280004);
    pixels.photometric = colours.empty() && pixels.samples == 1
                             ? Photometric::MONOCHROME2
                             : Photometric::GetPIType(colours.c_str());
    require(pixels.photometric != Photometric::PI_END &&
            Photometric((Photometric::PIType)pixels.photometric).GetSamplesPerPixel() ==
                pixels.samples);
    support(pixels.photometric != Photometric::YBR_PARTIAL_420 &&
                pixels.photometric != Photometric::YBR_PARTIAL_422,
            "holds video, which voxmill does not read from DICOM: extract it with gdcmraw");
    require(!is_ybr(pixels.photometric) || bits == 8);
    pixels.min_is_white = pixels.photometric == Photometric::MONOCHROME1;
    pixels.is_planar &= pixels.samples > 1;
    pixels.bytes = bits / 8;
    pixels.kind = is_float ? 'f' : is_signed ? 'i' : 'u';
    pixels.syntax = syntax;
    pixels.is_big_endian = syntax.GetSwapCode() == gdcm::SwapCode::BigEndian ||
                           syntax == Syntax::ImplicitVRBigEndianPrivateGE;
    return pixels;
}

/* Where the input stands, if that is the value of `tag`; otherwise 0. The tag lies 8 bytes before
 * its value, or 12 if the type is stated. */
int64_t offset_of(const Tag &tag, Input &input)
{
    const int64_t offset = input.tellg();
    uint16_t words[6];
    if (offset < 12 || !vxm_shim_read(words, sizeof words, offset - 12))
        return 0;
    for (const int i : {0, 2})
        if (Tag(words[i], words[i + 1]) == tag ||
            Tag(__builtin_bswap16(words[i]), __builtin_bswap16(words[i + 1])) == tag)
            return offset;
    return 0;
}

/* Returns the offset of the value of `tag`, or 0 if the file lacks it. */
int64_t read_up_to(gdcm::Reader &reader, int64_t file_bytes, const Tag &tag)
{
    Input input(file_bytes);
    std::set<Tag> skipped = PIXEL_TAGS;
    skipped.insert(tag);
    reader.SetStream(input);
    const bool is_read = reader.ReadUpToTag(tag, skipped);
    const string syntax = text_of(reader.GetFile().GetHeader(), 0x00020010);
    require(is_read || input.has_met_end() || syntax.empty() ||
                Syntax::GetTSType(syntax.c_str()) != Syntax::TS_END,
            UNKNOWN_COMPRESSION);
    require(is_read, input.has_met_end() ? VXM_SHIM_TRUNCATED : nullptr);
    return offset_of(tag, input);
}

/* Goes on from the per-frame groups at `offset` to the pixel data, one frame at a time. Held whole,
 * the groups of a long scan take hundreds of megabytes. */
template <typename Element>
int64_t stream_frames(const DataSet &set, int64_t file_bytes, int64_t offset,
                      vector<vxm_dicom_frame> &frames)
{
    const vxm_dicom_frame shared = shared_attributes(set);
    uint32_t length = 0;
    vxm_shim_read(&length, sizeof length, offset - 4);
    Input input(file_bytes);
    input.seekg(offset);
    for (int64_t at = offset; length == UNDEFINED || at < offset + length; at = input.tellg()) {
        gdcm::Item item;
        require(!!item.Read<Element, gdcm::SwapperNoOp>(input), VXM_SHIM_TRUNCATED);
        if (item.GetTag() == Tag(0xfffe, 0xe0dd))
            break;
        take_groups(item.GetNestedDataSet(), frames.emplace_back(shared));
    }
    DataSet().ReadUpToTag<Element, gdcm::SwapperNoOp>(input, PIXEL_DATA, PIXEL_TAGS);
    return offset_of(PIXEL_DATA, input);
}

/* Reports and directories are not read beyond the attribute that says what they are. */
gdcm::MediaStorage class_of(int64_t file_bytes, Syntax &syntax)
{
    gdcm::Reader reader;
    read_up_to(reader, file_bytes, Tag(0x00030000));
    const gdcm::FileMetaInformation &meta = reader.GetFile().GetHeader();
    syntax = meta.GetDataSetTransferSyntax();
    return gdcm::MediaStorage::GetMSType(text_of(meta, 0x00020002).c_str());
}

/* Returns the offset of the pixel data, or 0 if the file has none or is deflated. */
int64_t read_header(gdcm::Reader &reader, int64_t file_bytes, Syntax syntax, bool may_be_enhanced,
                    vector<vxm_dicom_frame> &frames)
{
    if (syntax.IsEncoded()) {
        (void)read_up_to(reader, file_bytes, PIXEL_DATA);
        return 0;
    }
    const int64_t groups = may_be_enhanced && syntax != Syntax::ExplicitVRBigEndian
                               ? read_up_to(reader, file_bytes, PER_FRAME_GROUPS)
                               : 0;
    char type[2];
    const DataSet &set = reader.GetFile().GetDataSet();
    if (groups && syntax.IsImplicit())
        return stream_frames<gdcm::ImplicitDataElement>(set, file_bytes, groups, frames);
    if (groups && vxm_shim_read(type, 2, groups - 8) && !memcmp(type, "SQ", 2))
        return stream_frames<gdcm::ExplicitDataElement>(set, file_bytes, groups, frames);
    reader.SetFile(*new gdcm::File);
    return read_up_to(reader, file_bytes, PIXEL_DATA);
}

/* Some writers pad the pixel data. */
bool holds_frames(double length, int64_t frame_bytes, double count)
{
    return frame_bytes * count <= length && length - frame_bytes * count <= 256;
}

/* Leaves `frames` empty if the file is no image. */
void find_frames(gdcm::Reader &reader, int64_t file_bytes, vxm_dicom_pixels &pixels,
                 vector<vxm_dicom_frame> &frames)
{
    Syntax syntax;
    const gdcm::MediaStorage kind = class_of(file_bytes, syntax);
    if (!kind.IsUndefined() && !kind.IsImage(kind))
        return;
    int64_t offset =
        read_header(reader, file_bytes, syntax,
                    kind != kind.MRImageStorage && kind != kind.CTImageStorage, frames);
    const DataSet &set = reader.GetFile().GetDataSet();
    const bool is_deflated = syntax.IsEncoded();
    bool is_float = false;
    for (const Tag &tag : {FLOAT_DATA, DOUBLE_DATA}) {
        gdcm::Reader again;
        if (!offset && !is_deflated && set.FindDataElement(Tag(0x00280010)))
            is_float = (offset = read_up_to(again, file_bytes, tag)) != 0;
    }
    if (!offset && !set.FindDataElement(is_deflated ? Tag(0x00280010) : PIXEL_DATA)) {
        /* Without pixels, a maker's own class is raw data, and a scan is cut short. */
        const string uid = text_of(reader.GetFile().GetHeader(), 0x00020002),
                     modality = string(kind.GetModality() ? kind.GetModality() : "?").substr(0, 2);
        const bool is_private = !uid.empty() && uid.rfind("1.2.840.10008.", 0) != 0,
                   is_scan = set.FindDataElement(Tag(0x00280010)) ||
                             has_word("CT\\MR\\PT\\NM\\US\\CR\\DX\\MG\\XA", modality);
        require(set.FindDataElement(Tag(0x00080018)) && (is_private || !is_scan),
                VXM_SHIM_TRUNCATED);
        frames.clear();
        return;
    }

    pixels = describe_pixels(reader.GetFile(), is_float);
    double count = 1;
    take(set, 0x00280008, &count);
    count = count ? count : 1;
    require(count >= 1 && count < 1e8 && count == floor(count));
    const int64_t frame_count = (int64_t)count;
    uint32_t length = 0;
    if (offset)
        vxm_shim_read(&length, sizeof length, offset - 4);
    if (syntax == Syntax::ExplicitVRBigEndian)
        length = __builtin_bswap32(length);
    vector<int64_t> starts;
    if (length == UNDEFINED) {
        require(syntax.IsEncapsulated());
        pixels.storage = VXM_DICOM_FRAGMENTS;
        pixels.is_planar = false;
        starts = find_fragments(offset, frame_count);
    } else {
        const int64_t whole = vxm_dicom_frame_bytes(&pixels),
                      bytes =
                          pixels.photometric == Photometric::YBR_FULL_422 ? whole / 3 * 2 : whole;
        require(is_deflated ? bytes * count < UNDEFINED : holds_frames(length, bytes, count));
        require(is_deflated || offset + bytes * frame_count <= file_bytes, VXM_SHIM_TRUNCATED);
        /* Big-endian files swap even 8-bit pixels if they call them words. */
        pixels.storage = is_deflated || (syntax == Syntax::ExplicitVRBigEndian && pixels.bytes == 1)
                             ? VXM_DICOM_WHOLE_FILE
                         : is_ybr(pixels.photometric) ? VXM_DICOM_CONVERTED
                                                      : VXM_DICOM_PLAIN;
        for (int64_t f = 0; f <= frame_count; f++)
            starts.push_back((pixels.storage == VXM_DICOM_WHOLE_FILE ? 0 : offset) + f * bytes);
    }

    describe_frames(set, frame_count, frames);
    for (size_t f = 0; f < frames.size(); f++) {
        frames[f].offset = starts[f];
        frames[f].bytes = starts[f + 1] - starts[f];
    }
    if (has_word(text_of(set, 0x00080008), "MOSAIC"))
        describe_mosaic(set, frames[0], pixels);
}

void describe(int64_t file_bytes)
{
    vxm_dicom_header header = {};
    gdcm::Reader reader;
    vector<vxm_dicom_frame> frames;
    try {
        find_frames(reader, file_bytes, header.pixels, frames);
    } catch (const Unsupported &what) {
        snprintf(header.refusal, sizeof header.refusal, "%s", what.reason);
        frames.assign(1, {});
    }
    const DataSet &set = reader.GetFile().GetDataSet();
    header.frame_count = (int64_t)frames.size();
    take_key(set, 0x00200011, &header.series_number);
    const auto hash = [](const string &uid) { return uid.empty() ? 0 : std::hash<string>()(uid); };
    header.series_hash = hash(text_of(set, 0x0020000e));
    header.instance_hash = hash(text_of(set, 0x00080018));
    string reply((const char *)&header, sizeof header);
    reply.append((const char *)frames.data(), frames.size() * sizeof frames[0]);
    vxm_shim_reply(reply.data(), reply.size());
}

/* ---- Decoding ---- */

/* The pixel data of the file that was last read whole, which its next frames need too. */
struct {
    uint64_t file_key;
    vector<char> bytes;
} held;

void hold_pixel_data(const vxm_dicom_request &request)
{
    gdcm::Reader reader;
    Input input(request.file_bytes);
    reader.SetStream(input);
    require(reader.Read());
    const gdcm::ByteValue *value =
        reader.GetFile().GetDataSet().GetDataElement(PIXEL_DATA).GetByteValue();
    require(value && holds_frames(value->GetLength(), request.bytes, request.frame_count));
    held = {request.file_key, {value->GetPointer(), value->GetPointer() + value->GetLength()}};
}

string stored_frame(const vxm_dicom_request &request)
{
    string bytes;
    const auto append = [&](int64_t offset, int64_t count) {
        bytes.resize(bytes.size() + count);
        require(vxm_shim_read(&bytes[bytes.size() - count], count, offset), VXM_SHIM_TRUNCATED);
    };
    if (request.pixels.storage == VXM_DICOM_WHOLE_FILE) {
        if (held.bytes.empty())
            hold_pixel_data(request);
        return {&held.bytes[request.offset], (size_t)request.bytes};
    }
    if (request.pixels.storage == VXM_DICOM_CONVERTED) {
        append(request.offset, request.bytes);
        return bytes;
    }
    for (int64_t at = request.offset, count; at < request.offset + request.bytes; at += 8 + count)
        append(at + 8, count = item_at(at).bytes);
    return bytes;
}

void decode_jpeg(const string &stream, vxm_dicom_pixels &pixels, string &frame)
{
    Syntax syntax = (Syntax::TSType)pixels.syntax;
    gdcm::JPEGCodec jpeg;
    gdcm::JPEGLSCodec jpeg_ls;
    gdcm::JPEG2000Codec jpeg_2000;
    jpeg_2000.SetNumberOfThreadsForDecompression(0);
    gdcm::ImageCodec *codec = &jpeg;
    codec = codec->CanDecode(syntax) ? codec : &jpeg_ls;
    codec = codec->CanDecode(syntax) ? codec : &jpeg_2000;
    require(codec->CanDecode(syntax), UNKNOWN_COMPRESSION);
    /* With all bits called stored, GDCM leaves the values as they are. */
    const int bits = 8 * pixels.bytes;
    const gdcm::PixelFormat format(pixels.samples, bits, bits, bits - 1, pixels.kind == 'i');
    codec->SetPixelFormat(format);
    std::istringstream input(stream);
    require(codec->GetHeaderInfo(input, syntax) &&
            codec->GetDimensions()[0] == (unsigned)pixels.columns &&
            codec->GetDimensions()[1] == (unsigned)pixels.rows &&
            codec->GetPixelFormat().GetPixelSize() == format.GetPixelSize());
    /* Lossy JPEG 2000 may use more bits than the header says. */
    if (codec == &jpeg_2000)
        pixels.bits_stored = codec->GetPixelFormat().GetBitsStored();
    codec->SetPixelFormat(format);
    codec->SetNumberOfDimensions(2);
    codec->SetPlanarConfiguration(0);
    codec->SetPhotometricInterpretation(
        pixels.samples == 1 ? Photometric::MONOCHROME2 : (Photometric::PIType)pixels.photometric);
    gdcm::Fragment fragment;
    fragment.SetByteValue(stream.data(), (uint32_t)stream.size());
    gdcm::SmartPointer<gdcm::SequenceOfFragments> fragments = new gdcm::SequenceOfFragments;
    fragments->AddFragment(fragment);
    gdcm::DataElement encoded(PIXEL_DATA), decoded;
    encoded.SetValue(*fragments);
    /* libjpeg only prints that data is corrupt, and makes up the pixels. */
    static char printed[1024];
    static FILE *const capture = stderr = fmemopen(printed, sizeof printed - 1, "w");
    rewind(capture);
    require(codec->Decode(encoded, decoded) && decoded.GetByteValue() &&
            decoded.GetByteValue()->GetBuffer(frame.data(), frame.size()));
    fflush(capture);
    require(!strstr(printed, "Corrupt") && !strstr(printed, "Premature"));
}

/* One PackBits segment for each byte of each sample, high byte first. GDCM's codec mixes up the
 * bytes of 16-bit colours, and takes segments of any length. */
void decode_rle(const string &stream, vxm_dicom_pixels &pixels, string &frame)
{
    uint32_t table[17] = {}; /* the number of segments, and their offsets */
    const size_t item = pixels.bytes, segments = item * pixels.samples;
    stream.copy((char *)table, 64);
    require(table[0] == segments);
    table[segments + 1] = (uint32_t)stream.size();
    for (size_t s = 0; s < segments; s++) {
        size_t from = table[s + 1], to = s / item * item + (item - 1 - s % item);
        const size_t end = table[s + 2];
        require(from <= end && end <= stream.size());
        while (from + 1 < end && to < frame.size()) {
            const int code = (int8_t)stream[from++], count = code == -128 ? 0 : abs(code) + 1;
            require(code < 0 || from + count <= end);
            for (int i = 0; i < count && to < frame.size(); i++, to += segments)
                frame[to] = stream[from + (code < 0 ? 0 : i)];
            from += code < 0 ? count > 0 : count;
        }
        /* Some writers pad a segment with a short run. */
        require(to >= frame.size() && end - from <= 3);
    }
}

void convert_to_rgb(string &frame)
{
    for (size_t i = 0; i < frame.size(); i += 3) {
        const double y = (uint8_t)frame[i], blue = (uint8_t)frame[i + 1] - 128,
                     red = (uint8_t)frame[i + 2] - 128;
        const double rgb[] = {y + 1.402 * red, y - 0.344136 * blue - 0.714136 * red,
                              y + 1.772 * blue};
        for (int c = 0; c < 3; c++)
            frame[i + c] = (char)(int)std::clamp(rgb[c] + 0.5, 0., 255.);
    }
}

/* Two pixels share their colour, as Y Y Cb Cr. */
void expand_422(const string &stored, string &frame)
{
    for (size_t from = 0, to = 0; to + 6 <= frame.size(); from += 4)
        for (const int i : {0, 2, 3, 1, 2, 3})
            frame[to++] = stored.at(from + i);
}

void decode(const vxm_dicom_request &request)
{
    vxm_dicom_pixels pixels = request.pixels;
    const string stored = stored_frame(request);
    string frame(vxm_dicom_frame_bytes(&pixels), '\0');
    if (pixels.storage == VXM_DICOM_FRAGMENTS)
        (pixels.syntax == Syntax::RLELossless ? decode_rle : decode_jpeg)(stored, pixels, frame);
    else if (pixels.photometric == Photometric::YBR_FULL_422)
        expand_422(stored, frame);
    else
        frame = stored;
    if (pixels.is_planar) {
        const string planes = frame;
        const size_t item = pixels.bytes, count = planes.size() / 3 / item;
        for (size_t i = 0; i < 3 * count; i++)
            memcpy(&frame[(i % count * 3 + i / count) * item], &planes[i * item], item);
    }
    if (is_ybr(pixels.photometric))
        convert_to_rgb(frame);
    vxm_dicom_drop_unused_bits(&pixels, frame.data(), frame.size());
    vxm_shim_reply(frame.data(), frame.size());
}

} // namespace

void vxm_shim_serve(const void *asked)
{
    const vxm_dicom_request &request = *(const vxm_dicom_request *)asked;
    gdcm::Trace::WarningOff();
    gdcm::Trace::ErrorOff();
    if (request.file_key != held.file_key)
        held = {};
    try {
        request.pixels.rows ? decode(request) : describe(request.file_bytes);
    } catch (...) {
        vxm_shim_refuse(nullptr);
    }
}
