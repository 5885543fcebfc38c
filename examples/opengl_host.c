/* Replays a bundle with OpenGL's compute shaders, through EGL and with no window or display server.
 *
 *     vkcompute export marching-cubes cubes --shape 64x64x64 --level 0 --max-triangles 100000
 *     ./opengl_host cubes volume=volume.raw vertices=vertices.raw faces=faces.raw triangle_count=count.raw
 */
#define EGL_NO_X11
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>

#include "bundle.h"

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

static size_t limit(GLenum name) {
    GLint64 value = 0;
    glGetInteger64v(name, &value);
    return (size_t)value;
}

static void check(const char *what) {
    GLenum error = glGetError();
    if (error) fail("%s: OpenGL error 0x%04x", what, error);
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

static void bind(const json_t *slot, GLuint buffer, size_t offset, size_t bytes) {
    GLenum target = is(slot, "kind", "uniform") ? GL_UNIFORM_BUFFER : GL_SHADER_STORAGE_BUFFER;
    glBindBufferRange(target, (GLuint)number(slot, "binding"), buffer, (GLintptr)offset, (GLsizeiptr)bytes);
}

/* OpenGL has no push constants, so the export has made them one more block. */
static void dispatch(const Bundle *bundle, const json_t *step, const GLuint *programs, const GLuint *buffers,
                     GLuint push) {
    size_t at, bytes, shader = shader_of(bundle, step);
    json_t *slot, *names = member(member(json_array_get(bundle->shaders, shader), "targets"), "opengl");
    json_array_foreach(member(names, "slots"), at, slot) {
        Span span = span_of(bundle, json_array_get(member(step, "bindings"), at));
        bind(slot, buffers[span.buffer], span.offset, span.bytes);
    }
    uint32_t *words = push_constants(step, &bytes);
    if (bytes) {
        bytes = (bytes + 15) / 16 * 16;
        glBindBuffer(GL_COPY_WRITE_BUFFER, push);
        glBufferData(GL_COPY_WRITE_BUFFER, (GLsizeiptr)bytes, words, GL_STREAM_DRAW);
        bind(member(names, "push_constants"), push, 0, bytes);
    }
    free(words);
    const json_t *groups = member(step, "groups");
    glUseProgram(programs[shader]);
    glDispatchCompute(item(groups, 0), item(groups, 1), item(groups, 2));
    glMemoryBarrier(GL_ALL_BARRIER_BITS);
}

static void replay(const Bundle *bundle, const GLuint *programs, const GLuint *buffers, GLuint push) {
    size_t at;
    json_t *step;
    json_array_foreach(bundle->steps, at, step) {
        if (is(step, "op", "dispatch")) {
            dispatch(bundle, step, programs, buffers, push);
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

int main(int count, char **arguments) {
    Bundle bundle = open_bundle(count, arguments, "opengl");
    EGLDisplay display = open_context();
    printf("%s\n", glGetString(GL_RENDERER));
    require(&bundle, "binding_bytes", limit(GL_MAX_SHADER_STORAGE_BLOCK_SIZE)); /* linking checks the other limits */

    size_t at, buffer_count = json_array_size(bundle.buffers);
    json_t *each;
    GLuint *buffers = allocate(buffer_count + 1, sizeof *buffers); /* the last is for push constants */
    glGenBuffers((GLsizei)buffer_count + 1, buffers);
    json_array_foreach(bundle.buffers, at, each) {
        void *content = initial_content(&bundle, at);
        glBindBuffer(GL_COPY_WRITE_BUFFER, buffers[at]);
        glBufferData(GL_COPY_WRITE_BUFFER, (GLsizeiptr)number(each, "bytes"), content, GL_DYNAMIC_COPY);
        free(content);
        check("making a buffer");
    }
    GLuint *programs = allocate(json_array_size(bundle.shaders), sizeof *programs);
    json_array_foreach(bundle.shaders, at, each) programs[at] = make_program(&bundle, each);

    replay(&bundle, programs, buffers, buffers[buffer_count]);

    const char *name;
    json_object_foreach(bundle.outputs, name, each) {
        Span span = span_of(&bundle, each);
        void *data = allocate(span.bytes, 1);
        glBindBuffer(GL_COPY_READ_BUFFER, buffers[span.buffer]);
        glGetBufferSubData(GL_COPY_READ_BUFFER, span.offset, span.bytes, data);
        check(name);
        write_output(each, data);
        free(data);
    }

    eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    eglTerminate(display); /* which frees the context and all in it */
    free(programs);
    free(buffers);
    close_bundle(&bundle);
    return 0;
}
