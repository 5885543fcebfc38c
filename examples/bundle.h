/* Reading a bundle's manifest and files, for the hosts in this folder. It needs Jansson (libjansson-dev). */
#ifndef BUNDLE_H
#define BUNDLE_H

#include <errno.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *folder;
    json_t *manifest, *needs, *buffers, *shaders, *steps;
    json_t *textures, *samplers; /* null in an older manifest, which Jansson takes for an empty list */
    json_t *inputs, *outputs; /* those named on the command line, each with a "path" added */
} Bundle;

typedef struct {
    size_t buffer, offset, bytes;
} Span;

/* Some mip levels of a texture. */
typedef struct {
    size_t texture;
    uint32_t level, levels;
} View;

typedef struct {
    uint32_t width, height, depth; /* the depth counts the slices of a 3D texture, and the layers or faces of others */
    size_t offset, bytes;          /* in the packed bytes of a view */
} Level;

static _Noreturn void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(2);
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) fail("out of memory");
    return memory;
}

static json_t *member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    if (!value) fail("the manifest lacks \"%s\"", key);
    return value;
}

static size_t number(const json_t *object, const char *key) { return (size_t)json_integer_value(member(object, key)); }

static uint32_t item(const json_t *array, size_t at) { return (uint32_t)json_integer_value(json_array_get(array, at)); }

static const char *text(const json_t *object, const char *key) {
    const char *value = json_string_value(member(object, key));
    if (!value) fail("the manifest's \"%s\" is not text", key);
    return value;
}

static int is(const json_t *object, const char *key, const char *value) { return !strcmp(text(object, key), value); }

static Span span_of(const Bundle *bundle, const json_t *object) {
    Span span = {number(object, "buffer"), number(object, "offset"), number(object, "bytes")};
    size_t size = number(json_array_get(bundle->buffers, span.buffer), "bytes");
    if (span.offset > size || span.bytes > size - span.offset) fail("the manifest has a span outside its buffer");
    return span;
}

/* The number under `key`, which names an entry of one of the manifest's lists. */
static size_t index_in(const json_t *list, const json_t *object, const char *key) {
    size_t at = number(object, key);
    if (at >= json_array_size(list)) fail("the manifest has no %s %zu", key, at);
    return at;
}

static size_t position(const char *name, const char *const *names) {
    for (size_t at = 0; names[at]; at++) {
        if (name && !strcmp(name, names[at])) return at;
    }
    fail("the manifest has an unknown option, %s", name ? name : "which is not text");
}

typedef enum { TO_TEXTURE, FROM_TEXTURE } Direction;

/* A sampler's options as numbers, in the order that Vulkan and OpenGL have them. */
typedef struct {
    size_t filter, mip_filter, address[3], border, compare;
    int compares, integers;
} SamplerOptions;

static SamplerOptions sampler_options(const json_t *sampler) {
    const char *filters[] = {"nearest", "linear", NULL}, *addresses[] = {"repeat", "mirror", "clamp", "border", NULL};
    const char *borders[] = {"transparent", "black", "white", NULL};
    const char *comparisons[] = {
        "never", "less", "equal", "less_equal", "greater", "not_equal", "greater_equal", "always", NULL};
    SamplerOptions options = {
        .filter = position(text(sampler, "filter"), filters),
        .mip_filter = position(text(sampler, "mip_filter"), filters),
        .border = position(text(sampler, "border"), borders),
        .compares = !json_is_null(member(sampler, "compare")),
        .integers = json_is_true(member(sampler, "integers"))};
    if (options.compares) options.compare = position(text(sampler, "compare"), comparisons);
    for (size_t axis = 0; axis < 3; axis++) {
        const json_t *address = json_array_get(member(sampler, "address"), axis);
        options.address[axis] = position(json_string_value(address), addresses);
    }
    return options;
}

static int is_texture(const json_t *place) { return json_object_get(place, "texture") != NULL; }

static View view_of(const Bundle *bundle, const json_t *object) {
    size_t texture = index_in(bundle->textures, object, "texture");
    size_t level = number(object, "level"), levels = number(object, "levels");
    size_t all = number(json_array_get(bundle->textures, texture), "levels");
    if (all > 32 || level >= all || !levels || levels > all - level) {
        fail("the manifest has a view outside its texture");
    }
    return (View){texture, (uint32_t)level, (uint32_t)levels};
}

static View whole_texture(const Bundle *bundle, size_t at) {
    return (View){at, 0, (uint32_t)number(json_array_get(bundle->textures, at), "levels")};
}

static uint32_t halved(size_t size, uint32_t times) {
    return times < 32 && size >> times ? (uint32_t)(size >> times) : 1;
}

/* One of a view's levels, counted from its first. Packed, each starts at the next multiple of 16 bytes. */
static Level level_of(const Bundle *bundle, View view, uint32_t wanted) {
    const json_t *texture = json_array_get(bundle->textures, view.texture);
    Level level = {0};
    for (uint32_t at = view.level; at <= view.level + wanted; at++) {
        level.offset += (level.bytes + 15) / 16 * 16;
        level.width = halved(number(texture, "width"), at);
        level.height = halved(number(texture, "height"), at);
        level.depth = halved(number(texture, "depth"), is(texture, "kind", "3d") ? at : 0);
        level.bytes = number(texture, "texel_bytes") * level.width * level.height * level.depth;
    }
    return level;
}

static size_t packed_bytes(const Bundle *bundle, View view) {
    Level last = level_of(bundle, view, view.levels - 1);
    return last.offset + last.bytes;
}

/* The two ends of a copy to or from a texture. */
static Span ends_of(const Bundle *bundle, const json_t *step, View *view) {
    int is_upload = is(step, "op", "copy_to_texture");
    Span span = span_of(bundle, member(step, is_upload ? "source" : "target"));
    *view = view_of(bundle, member(step, is_upload ? "target" : "source"));
    if (span.bytes != packed_bytes(bundle, *view)) fail("the manifest copies between a span and a texture that differ");
    return span;
}

static int is_dispatch(const json_t *step) { return is(step, "op", "dispatch") || is(step, "op", "dispatch_indirect"); }

/* What a dispatch binds to a slot: one thing, or a list of them for an array of bindings. */
static size_t element_count(const json_t *step, size_t slot) {
    const json_t *bound = json_array_get(member(step, "bindings"), slot);
    return json_is_array(bound) ? json_array_size(bound) : 1;
}

static const json_t *element_of(const json_t *step, size_t slot, size_t element) {
    const json_t *bound = json_array_get(member(step, "bindings"), slot);
    return json_is_array(bound) ? json_array_get(bound, element) : bound;
}

/* A dispatch's push constants, followed by zeros up to a multiple of 16 bytes. The caller frees them. */
static uint32_t *push_constants(const json_t *step, size_t *bytes) {
    const json_t *list = member(step, "push_constants");
    uint32_t *words = allocate(json_array_size(list) + 3, 4);
    for (size_t at = 0; at < json_array_size(list); at++) words[at] = item(list, at);
    *bytes = 4 * json_array_size(list);
    return words;
}

/* A whole file and a zero after it. The caller frees it. */
static void *read_file(const char *path, size_t *bytes) {
    FILE *file = fopen(path, "rb");
    if (!file) fail("%s: %s", path, strerror(errno));
    size_t room = 1 << 16;
    char *data = allocate(room, 1);
    for (*bytes = 0; (*bytes += fread(data + *bytes, 1, room - *bytes, file)) == room;) {
        if (!(data = realloc(data, (room *= 2) + 1))) fail("out of memory");
    }
    if (ferror(file)) fail("%s: %s", path, strerror(errno));
    fclose(file);
    data[*bytes] = 0;
    return data;
}

static void *read_own_file(const Bundle *bundle, const char *name, size_t *bytes) {
    char *path = allocate(strlen(bundle->folder) + strlen(name) + 1, 1);
    sprintf(path, "%s/%s", bundle->folder, name);
    void *data = read_file(path, bytes);
    free(path);
    return data;
}

static char *stored_content(const Bundle *bundle, const json_t *memory, size_t size) {
    size_t got = size;
    const char *file = json_string_value(member(memory, "data"));
    char *content = file ? read_own_file(bundle, file, &got) : allocate(size, 1);
    if (got != size) fail("%s: has %zu bytes, expected %zu", file, got, size);
    return content;
}

static void read_input(const char *name, const json_t *input, char *target, size_t bytes) {
    size_t got;
    void *data = read_file(text(input, "path"), &got);
    if (got != bytes) fail("%s: has %zu bytes, and %s takes %zu", text(input, "path"), got, name, bytes);
    memcpy(target, data, got);
    free(data);
}

/* What a buffer holds before the first step: its data, or zeros, and the inputs that lie in it. The caller frees it. */
static void *initial_content(const Bundle *bundle, size_t at) {
    const json_t *buffer = json_array_get(bundle->buffers, at);
    char *content = stored_content(bundle, buffer, number(buffer, "bytes"));
    const char *name;
    json_t *input;
    json_object_foreach(bundle->inputs, name, input) {
        if (is_texture(input)) continue;
        Span span = span_of(bundle, input);
        if (span.buffer == at) read_input(name, input, content + span.offset, span.bytes);
    }
    return content;
}

/* Likewise for a texture, packed. */
static void *initial_texels(const Bundle *bundle, size_t at) {
    View whole = whole_texture(bundle, at);
    char *content = stored_content(bundle, json_array_get(bundle->textures, at), packed_bytes(bundle, whole));
    const char *name;
    json_t *input;
    json_object_foreach(bundle->inputs, name, input) {
        if (!is_texture(input)) continue;
        View view = view_of(bundle, input);
        if (view.texture != at) continue;
        read_input(name, input, content + level_of(bundle, whole, view.level).offset, packed_bytes(bundle, view));
    }
    return content;
}

static void write_output(const json_t *output, const void *data, size_t bytes) {
    FILE *file = fopen(text(output, "path"), "wb");
    if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file)) {
        fail("%s: %s", text(output, "path"), strerror(errno));
    }
}

/* An older manifest states fewer limits. */
static void require(const Bundle *bundle, const char *limit, size_t most) {
    size_t needed = (size_t)json_integer_value(json_object_get(bundle->needs, limit));
    if (needed > most) fail("the bundle needs %s of %zu, and this device allows %zu", limit, needed, most);
}

/* Opens `host BUNDLE NAME=FILE...`. A name that is both an input and an output is given twice, the input first. */
static Bundle open_bundle(int count, char **arguments, const char *target) {
    if (count < 2 || !strcmp(arguments[1], "--help") || !strcmp(arguments[1], "-h")) {
        printf("Usage: %s BUNDLE NAME=FILE...\n"
               "Replays a bundle. Each input is read from a file of raw values, and each named output written to one.\n"
               "Example: %s blur image=photo.raw result=soft.raw\n", arguments[0], arguments[0]);
        exit(count < 2 ? 2 : 0);
    }
    Bundle bundle = {.folder = arguments[1], .inputs = json_object(), .outputs = json_object()};
    size_t bytes, at;
    json_error_t error;
    char *source = read_own_file(&bundle, "manifest.json", &bytes);
    if (!(bundle.manifest = json_loadb(source, bytes, 0, &error))) fail("manifest.json:%d: %s", error.line, error.text);
    free(source);
    size_t format = number(bundle.manifest, "format");
    if (format < 1 || format > 2 || !is(bundle.manifest, "kind", "bundle")) {
        fail("%s: not a bundle of format 1 or 2", bundle.folder);
    }
    bundle.needs = member(bundle.manifest, "needs");
    bundle.buffers = member(bundle.manifest, "buffers");
    bundle.textures = json_object_get(bundle.manifest, "textures");
    bundle.samplers = json_object_get(bundle.manifest, "samplers");
    bundle.shaders = member(bundle.manifest, "shaders");
    bundle.steps = member(bundle.manifest, "steps");
    json_t *each, *inputs = member(bundle.manifest, "inputs"), *outputs = member(bundle.manifest, "outputs");
    json_array_foreach(bundle.shaders, at, each) {
        if (json_object_get(member(each, "targets"), target)) continue;
        const char *reason = json_string_value(json_object_get(member(each, "refused"), target));
        fail("%s was not exported as %s: %s", text(each, "name"), target, reason ? reason : "it was not asked for");
    }

    for (int i = 2; i < count; i++) {
        char *name = arguments[i], *path = strchr(name, '=');
        if (!path) fail("expected NAME=FILE, got %s", name);
        *path++ = 0;
        int is_input = json_object_get(inputs, name) && !json_object_get(bundle.inputs, name);
        if (!(each = json_object_get(is_input ? inputs : outputs, name))) fail("the bundle has no output %s", name);
        json_object_set_new(each, "path", json_string_nocheck(path));
        json_object_set(is_input ? bundle.inputs : bundle.outputs, name, each);
    }
    const char *name;
    json_object_foreach(inputs, name, each) {
        if (!json_object_get(bundle.inputs, name)) fail("give the input %s, as %s=FILE", name, name);
    }
    return bundle;
}

static void close_bundle(Bundle *bundle) {
    json_decref(bundle->inputs);
    json_decref(bundle->outputs);
    json_decref(bundle->manifest);
}

#endif
