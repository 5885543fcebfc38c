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
    json_t *inputs, *outputs; /* those named on the command line, each with a "path" added */
} Bundle;

typedef struct {
    size_t buffer, offset, bytes;
} Span;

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

/* The number of a dispatch's shader. */
static size_t shader_of(const Bundle *bundle, const json_t *step) {
    size_t at = number(step, "shader");
    if (at >= json_array_size(bundle->shaders)) fail("the manifest has no shader %zu", at);
    return at;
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

/* What a buffer holds before the first step: its data, or zeros, and the inputs that lie in it. The caller frees it. */
static void *initial_content(const Bundle *bundle, size_t at) {
    const json_t *buffer = json_array_get(bundle->buffers, at);
    size_t size = number(buffer, "bytes"), got = size;
    const char *file = json_string_value(member(buffer, "data"));
    char *content = file ? read_own_file(bundle, file, &got) : allocate(size, 1);
    if (got != size) fail("%s: has %zu bytes, expected %zu", file, got, size);

    const char *name;
    json_t *input;
    json_object_foreach(bundle->inputs, name, input) {
        Span span = span_of(bundle, input);
        if (span.buffer != at) continue;
        void *data = read_file(text(input, "path"), &got);
        if (got != span.bytes) fail("%s: has %zu bytes, and %s takes %zu", text(input, "path"), got, name, span.bytes);
        memcpy(content + span.offset, data, got);
        free(data);
    }
    return content;
}

static void write_output(const json_t *output, const void *data) {
    size_t bytes = number(output, "bytes");
    FILE *file = fopen(text(output, "path"), "wb");
    if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file)) {
        fail("%s: %s", text(output, "path"), strerror(errno));
    }
}

static void require(const Bundle *bundle, const char *limit, size_t most) {
    size_t needed = number(bundle->needs, limit);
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
    if (number(bundle.manifest, "format") != 1 || !is(bundle.manifest, "kind", "bundle")) {
        fail("%s: not a bundle of format 1", bundle.folder);
    }
    bundle.needs = member(bundle.manifest, "needs");
    bundle.buffers = member(bundle.manifest, "buffers");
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
