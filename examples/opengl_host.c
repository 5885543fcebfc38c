/* Replays a bundle with OpenGL's compute shaders, through EGL and with no window or display server.
 *
 *     vkcompute export marching-cubes cubes --shape 64x64x64 --level 0 --max-triangles 100000
 *     ./opengl_host cubes volume=volume.raw vertices=vertices.raw faces=faces.raw triangle_count=count.raw
 */
#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>

#include "opengl_textures.h"

/* All that is made for a bundle, each list in the order of the manifest's. */
typedef struct {
    const Bundle *bundle;
    GLuint *buffers, *samplers, *programs;
    Texture *textures;
    GLuint push; /* OpenGL has no push constants, so the export has made them one more block */
} Host;

/* A context of OpenGL 4.3 on the first device that gives one. */
static EGLDisplay open_context(void) {
    PFNEGLQUERYDEVICESEXTPROC query = (PFNEGLQUERYDEVICESEXTPROC)eglGetProcAddress("eglQueryDevicesEXT");
    const EGLint core[] = {EGL_CONTEXT_MAJOR_VERSION, 4, EGL_CONTEXT_MINOR_VERSION, 3, EGL_NONE};
    EGLDeviceEXT devices[64];
    EGLint count = 0;
    if (query) query(64, devices, &count);
    for (EGLint i = 0; i < count; i++) {
        EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, devices[i], NULL);
        if (!eglInitialize(display, NULL, NULL) || !eglBindAPI(EGL_OPENGL_API)) continue;
        EGLContext context = eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, core);
        if (context && eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context)) return display;
        eglTerminate(display);
    }
    fail("no EGL device has OpenGL 4.3; on Debian, libegl-mesa0 and libgl1-mesa-dri give one on the CPU");
}

static GLuint make_program(const Bundle *bundle, const json_t *shader) {
    const char *file = text(member(member(shader, "targets"), "opengl"), "file");
    size_t bytes;
    char *source = read_own_file(bundle, file, &bytes), log[4096];
    GLuint program = glCreateShaderProgramv(GL_COMPUTE_SHADER, 1, &(const char *){source});
    GLint linked = 0;
    glGetProgramiv(program, GL_LINK_STATUS, &linked);
    glGetProgramInfoLog(program, sizeof log, NULL, log);
    if (!linked) fail("%s: %s", file, log);
    free(source);
    return program;
}

static Host make_host(const Bundle *bundle) {
    Host host = {.bundle = bundle};
    size_t at;
    json_t *each;
    host.buffers = allocate(json_array_size(bundle->buffers), sizeof *host.buffers);
    json_array_foreach(bundle->buffers, at, each) {
        void *content = initial_content(bundle, at);
        glGenBuffers(1, &host.buffers[at]);
        glBindBuffer(GL_COPY_WRITE_BUFFER, host.buffers[at]);
        glBufferData(GL_COPY_WRITE_BUFFER, (GLsizeiptr)number(each, "bytes"), content, GL_DYNAMIC_COPY);
        free(content);
        check("making a buffer");
    }
    glGenBuffers(1, &host.push);
    prepare_for_textures();
    host.textures = allocate(json_array_size(bundle->textures), sizeof *host.textures);
    json_array_foreach(bundle->textures, at, each) {
        void *content = initial_texels(bundle, at);
        host.textures[at] = make_texture(each);
        copy_texels(bundle, host.textures, whole_texture(bundle, at), 0, (uintptr_t)content, TO_TEXTURE);
        free(content);
        check("making a texture");
    }
    host.samplers = allocate(json_array_size(bundle->samplers), sizeof *host.samplers);
    json_array_foreach(bundle->samplers, at, each) host.samplers[at] = make_sampler(each);
    host.programs = allocate(json_array_size(bundle->shaders), sizeof *host.programs);
    json_array_foreach(bundle->shaders, at, each) host.programs[at] = make_program(bundle, each);
    return host;
}

static void bind_block(const json_t *slot, GLuint binding, GLuint buffer, size_t offset, size_t bytes) {
    GLenum target = is(slot, "kind", "uniform") ? GL_UNIFORM_BUFFER : GL_SHADER_STORAGE_BUFFER;
    glBindBufferRange(target, binding, buffer, (GLintptr)offset, (GLsizeiptr)bytes);
}

/* Binds a view or a texel buffer to an image unit, or to a texture unit with the sampler that `sampling` names. */
static void bind_texture(const Host *host, GLuint unit, int is_image, const json_t *bound, const json_t *sampling) {
    const Bundle *bundle = host->bundle;
    glActiveTexture(GL_TEXTURE0 + spare_unit());
    Texture view;
    if (is_texture(bound)) {
        view = texture_view(host->textures, view_of(bundle, bound));
    } else {
        Span span = span_of(bundle, bound);
        view = texel_view(host->buffers[span.buffer], span, text(bound, "format"));
    }
    if (is_image) {
        glBindImageTexture(unit, view.name, 0, GL_TRUE, 0, GL_READ_WRITE, view.format->internal);
        return;
    }
    glActiveTexture(GL_TEXTURE0 + unit);
    glBindTexture(view.target, view.name);
    int has_sampler = json_object_get(sampling, "sampler") != NULL;
    glBindSampler(unit, has_sampler ? host->samplers[index_in(bundle->samplers, sampling, "sampler")] : 0);
}

/* The elements of an array of bindings take the numbers from that of the array on. */
static void bind_all(const Host *host, const json_t *step, const json_t *names) {
    size_t at;
    json_t *slot, *pair;
    json_array_foreach(member(names, "slots"), at, slot) {
        if (json_is_null(member(slot, "binding"))) continue; /* it is bound in pairs */
        for (size_t element = 0; element < element_count(step, at); element++) {
            const json_t *bound = element_of(step, at, element);
            GLuint binding = (GLuint)(number(slot, "binding") + element);
            if (is(slot, "kind", "storage") || is(slot, "kind", "uniform")) {
                Span span = span_of(host->bundle, bound);
                bind_block(slot, binding, host->buffers[span.buffer], span.offset, span.bytes);
            } else {
                bind_texture(host, binding, is(slot, "kind", "image"), bound, bound);
            }
        }
    }
    json_array_foreach(json_object_get(names, "pairs"), at, pair) {
        int has_sampler = !json_is_null(member(pair, "sampler"));
        const json_t *sampler = has_sampler ? element_of(step, number(pair, "sampler"), 0) : NULL;
        for (size_t element = 0; element < element_count(step, number(pair, "texture")); element++) {
            const json_t *bound = element_of(step, number(pair, "texture"), element);
            bind_texture(host, (GLuint)(number(pair, "binding") + element), 0, bound, sampler);
        }
    }
}

static void dispatch(const Host *host, const json_t *step) {
    size_t bytes, shader = index_in(host->bundle->shaders, step, "shader");
    const json_t *names = member(member(json_array_get(host->bundle->shaders, shader), "targets"), "opengl");
    bind_all(host, step, names);
    uint32_t *words = push_constants(step, &bytes);
    if (bytes) {
        const json_t *block = member(names, "push_constants");
        bytes = (bytes + 15) / 16 * 16;
        glBindBuffer(GL_COPY_WRITE_BUFFER, host->push);
        glBufferData(GL_COPY_WRITE_BUFFER, (GLsizeiptr)bytes, words, GL_STREAM_DRAW);
        bind_block(block, (GLuint)number(block, "binding"), host->push, 0, bytes);
    }
    free(words);
    glUseProgram(host->programs[shader]);
    if (is(step, "op", "dispatch_indirect")) {
        Span counts = span_of(host->bundle, member(step, "counts"));
        glBindBuffer(GL_DISPATCH_INDIRECT_BUFFER, host->buffers[counts.buffer]);
        glDispatchComputeIndirect((GLintptr)counts.offset);
    } else {
        const json_t *groups = member(step, "groups");
        glDispatchCompute(item(groups, 0), item(groups, 1), item(groups, 2));
    }
    glMemoryBarrier(GL_ALL_BARRIER_BITS);
}

static void replay(const Host *host) {
    const Bundle *bundle = host->bundle;
    const GLuint *buffers = host->buffers;
    size_t at;
    json_t *step;
    json_array_foreach(bundle->steps, at, step) {
        if (is_dispatch(step)) {
            dispatch(host, step);
        } else if (is(step, "op", "copy_to_texture") || is(step, "op", "copy_from_texture")) {
            View view;
            Span packed = ends_of(bundle, step, &view);
            Direction direction = is(step, "op", "copy_to_texture") ? TO_TEXTURE : FROM_TEXTURE;
            copy_texels(bundle, host->textures, view, buffers[packed.buffer], packed.offset, direction);
        } else if (is(step, "op", "copy")) {
            Span from = span_of(bundle, member(step, "source")), to = span_of(bundle, member(step, "target"));
            glBindBuffer(GL_COPY_READ_BUFFER, buffers[from.buffer]);
            glBindBuffer(GL_COPY_WRITE_BUFFER, buffers[to.buffer]);
            glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, from.offset, to.offset, to.bytes);
        } else if (is(step, "op", "fill")) {
            Span to = span_of(bundle, member(step, "target"));
            GLuint word = (GLuint)number(step, "word");
            glBindBuffer(GL_COPY_WRITE_BUFFER, buffers[to.buffer]);
            glClearBufferSubData(GL_COPY_WRITE_BUFFER, GL_R32UI, to.offset, to.bytes, GL_RED_INTEGER,
                                 GL_UNSIGNED_INT, &word);
        } else if (is(step, "op", "pause")) {
            glFlush();
        } else {
            fail("step %zu: no operation %s", at, text(step, "op"));
        }
        check(text(step, "op"));
    }
}

static void download(const Host *host) {
    const Bundle *bundle = host->bundle;
    const char *name;
    json_t *output;
    json_object_foreach(bundle->outputs, name, output) {
        size_t bytes = is_texture(output) ? packed_bytes(bundle, view_of(bundle, output)) : number(output, "bytes");
        void *data = allocate(bytes, 1);
        if (is_texture(output)) {
            copy_texels(bundle, host->textures, view_of(bundle, output), 0, (uintptr_t)data, FROM_TEXTURE);
        } else {
            Span span = span_of(bundle, output);
            glBindBuffer(GL_COPY_READ_BUFFER, host->buffers[span.buffer]);
            glGetBufferSubData(GL_COPY_READ_BUFFER, span.offset, span.bytes, data);
        }
        check(name);
        write_output(output, data, bytes);
        free(data);
    }
}

int main(int count, char **arguments) {
    Bundle bundle = open_bundle(count, arguments, "opengl");
    EGLDisplay display = open_context();
    printf("%s\n", glGetString(GL_RENDERER));
    require(&bundle, "binding_bytes", limit(GL_MAX_SHADER_STORAGE_BLOCK_SIZE)); /* linking checks the shaders' limits */
    require(&bundle, "texture_size", limit(GL_MAX_TEXTURE_SIZE));
    require(&bundle, "texture_size_3d", limit(GL_MAX_3D_TEXTURE_SIZE));
    require(&bundle, "texture_size_cube", limit(GL_MAX_CUBE_MAP_TEXTURE_SIZE));
    require(&bundle, "texture_layers", limit(GL_MAX_ARRAY_TEXTURE_LAYERS));
    require(&bundle, "texel_buffer_size", limit(GL_MAX_TEXTURE_BUFFER_SIZE));

    Host host = make_host(&bundle);
    replay(&host);
    download(&host);

    eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    eglTerminate(display); /* which frees the context and all in it */
    free(host.programs);
    free(host.samplers);
    free(host.textures);
    free(host.buffers);
    close_bundle(&bundle);
    return 0;
}
