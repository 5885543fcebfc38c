/* The OpenGL host's textures, texel buffers and samplers. */
#ifndef OPENGL_TEXTURES_H
#define OPENGL_TEXTURES_H

#define GL_GLEXT_PROTOTYPES
#include <GL/glcorearb.h>

#include "bundle.h"

typedef struct {
    const char *name;
    GLenum internal, channels, type;
} Format;

typedef struct {
    GLuint name;
    GLenum target;
    const Format *format;
    uint32_t levels, layers;
} Texture;

/* The formats of one, two and four channels. */
#define FAMILY(name, NAME, INTEGER, type)                                                        \
    {"r" name, GL_R##NAME, GL_RED##INTEGER, type}, {"rg" name, GL_RG##NAME, GL_RG##INTEGER, type}, \
    {"rgba" name, GL_RGBA##NAME, GL_RGBA##INTEGER, type}

static const Format formats[] = {
    FAMILY("8", 8, , GL_UNSIGNED_BYTE),
    FAMILY("16", 16, , GL_UNSIGNED_SHORT),
    FAMILY("8_snorm", 8_SNORM, , GL_BYTE),
    FAMILY("16_snorm", 16_SNORM, , GL_SHORT),
    FAMILY("16f", 16F, , GL_HALF_FLOAT),
    FAMILY("32f", 32F, , GL_FLOAT),
    FAMILY("8i", 8I, _INTEGER, GL_BYTE),
    FAMILY("16i", 16I, _INTEGER, GL_SHORT),
    FAMILY("32i", 32I, _INTEGER, GL_INT),
    FAMILY("8ui", 8UI, _INTEGER, GL_UNSIGNED_BYTE),
    FAMILY("16ui", 16UI, _INTEGER, GL_UNSIGNED_SHORT),
    FAMILY("32ui", 32UI, _INTEGER, GL_UNSIGNED_INT),
    {"rgb10_a2", GL_RGB10_A2, GL_RGBA, GL_UNSIGNED_INT_2_10_10_10_REV},
    {"rgb10_a2ui", GL_RGB10_A2UI, GL_RGBA_INTEGER, GL_UNSIGNED_INT_2_10_10_10_REV},
    {"r11f_g11f_b10f", GL_R11F_G11F_B10F, GL_RGB, GL_UNSIGNED_INT_10F_11F_11F_REV},
    {"srgb8_alpha8", GL_SRGB8_ALPHA8, GL_RGBA, GL_UNSIGNED_BYTE},
    {"depth16", GL_DEPTH_COMPONENT16, GL_DEPTH_COMPONENT, GL_UNSIGNED_SHORT},
    {"depth32f", GL_DEPTH_COMPONENT32F, GL_DEPTH_COMPONENT, GL_FLOAT},
};

static size_t limit(GLenum name) {
    GLint64 value = 0;
    glGetInteger64v(name, &value);
    return (size_t)value;
}

static void check(const char *what) {
    GLenum error = glGetError();
    if (error) fail("%s: OpenGL error 0x%04x", what, error);
}

static const Format *format_named(const char *name) {
    for (size_t at = 0; at < sizeof formats / sizeof *formats; at++) {
        if (!strcmp(name, formats[at].name)) return &formats[at];
    }
    fail("the bundle needs the format %s, which OpenGL lacks", name);
}

/* A texture is bound to be worked on. That is done on this unit, so as not to disturb those of a dispatch. */
static GLuint spare_unit(void) { return (GLuint)limit(GL_MAX_COMBINED_TEXTURE_IMAGE_UNITS) - 1; }

/* Rows are packed, and a cube is filtered across its edges, as in Vulkan. */
static void prepare_for_textures(void) {
    glPixelStorei(GL_PACK_ALIGNMENT, 1);
    glPixelStorei(GL_UNPACK_ALIGNMENT, 1);
    glEnable(GL_TEXTURE_CUBE_MAP_SEAMLESS);
}

/* Without this, a texture of integers that has no sampler would count as incomplete. */
static void set_nearest(GLenum target) {
    glTexParameteri(target, GL_TEXTURE_MIN_FILTER, GL_NEAREST_MIPMAP_NEAREST);
    glTexParameteri(target, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
}

static Texture make_texture(const json_t *described) {
    const char *kinds[] = {"1d", "2d", "3d", "cube", "1d_array", "2d_array", "cube_array", NULL};
    const GLenum targets[] = {GL_TEXTURE_1D,       GL_TEXTURE_2D,       GL_TEXTURE_3D,            GL_TEXTURE_CUBE_MAP,
                              GL_TEXTURE_1D_ARRAY, GL_TEXTURE_2D_ARRAY, GL_TEXTURE_CUBE_MAP_ARRAY};
    GLenum target = targets[position(text(described, "kind"), kinds)];
    GLsizei width = number(described, "width"), height = number(described, "height");
    GLsizei depth = number(described, "depth");
    Texture made = {0, target, format_named(text(described, "format")), (uint32_t)number(described, "levels"),
                    target == GL_TEXTURE_3D ? 1 : depth};
    glGenTextures(1, &made.name);
    glBindTexture(target, made.name);
    if (target == GL_TEXTURE_1D) {
        glTexStorage1D(target, made.levels, made.format->internal, width);
    } else if (target == GL_TEXTURE_1D_ARRAY) {
        glTexStorage2D(target, made.levels, made.format->internal, width, depth);
    } else if (target == GL_TEXTURE_2D || target == GL_TEXTURE_CUBE_MAP) {
        glTexStorage2D(target, made.levels, made.format->internal, width, height);
    } else {
        glTexStorage3D(target, made.levels, made.format->internal, width, height, depth);
    }
    set_nearest(target);
    return made;
}

/* It lasts as long as the context, as does the next. */
static Texture texture_view(const Texture *textures, View view) {
    Texture whole = textures[view.texture], made = whole;
    if (view.levels == whole.levels) return whole;
    glGenTextures(1, &made.name);
    GLenum format = whole.format->internal;
    glTextureView(made.name, whole.target, whole.name, format, view.level, view.levels, 0, whole.layers);
    glBindTexture(made.target, made.name);
    set_nearest(made.target);
    return made;
}

static Texture texel_view(GLuint buffer, Span span, const char *format) {
    Texture made = {0, GL_TEXTURE_BUFFER, format_named(format), 1, 1};
    check("binding");
    glGenTextures(1, &made.name);
    glBindTexture(GL_TEXTURE_BUFFER, made.name);
    glTexBufferRange(GL_TEXTURE_BUFFER, made.format->internal, buffer, (GLintptr)span.offset, (GLsizeiptr)span.bytes);
    if (glGetError()) fail("the bundle needs a texel buffer of %s, which OpenGL lacks", format);
    return made;
}

/* `target` is the texture's, or that of a cube's face. */
static void write_level(GLenum target, GLint at, Level level, const Format *format, const void *texels) {
    GLenum channels = format->channels, type = format->type;
    if (target == GL_TEXTURE_1D) {
        glTexSubImage1D(target, at, 0, level.width, channels, type, texels);
    } else if (target == GL_TEXTURE_3D || target == GL_TEXTURE_2D_ARRAY || target == GL_TEXTURE_CUBE_MAP_ARRAY) {
        glTexSubImage3D(target, at, 0, 0, 0, level.width, level.height, level.depth, channels, type, texels);
    } else {
        GLsizei rows = target == GL_TEXTURE_1D_ARRAY ? level.depth : level.height;
        glTexSubImage2D(target, at, 0, 0, level.width, rows, channels, type, texels);
    }
}

/* Between a view and its packed texels. Those lie at an offset in a buffer or, if that is 0, at an address. */
static void copy_texels(const Bundle *bundle, const Texture *textures, View view, GLuint buffer, uintptr_t start,
                        Direction direction) {
    Texture texture = textures[view.texture];
    uint32_t faces = texture.target == GL_TEXTURE_CUBE_MAP ? 6 : 1; /* that are copied one at a time */
    glBindTexture(texture.target, texture.name);
    glBindBuffer(direction == TO_TEXTURE ? GL_PIXEL_UNPACK_BUFFER : GL_PIXEL_PACK_BUFFER, buffer);
    for (uint32_t at = 0; at < view.levels; at++) {
        Level level = level_of(bundle, view, at);
        for (uint32_t face = 0; face < faces; face++) {
            GLenum target = faces == 6 ? GL_TEXTURE_CUBE_MAP_POSITIVE_X + face : texture.target;
            void *texels = (void *)(start + level.offset + level.bytes / faces * face);
            if (direction == TO_TEXTURE) write_level(target, view.level + at, level, texture.format, texels);
            else glGetTexImage(target, view.level + at, texture.format->channels, texture.format->type, texels);
        }
    }
}

static GLuint make_sampler(const json_t *described) {
    const GLint filters[] = {GL_NEAREST, GL_LINEAR};
    const GLint with_levels[2][2] = {{GL_NEAREST_MIPMAP_NEAREST, GL_NEAREST_MIPMAP_LINEAR},
                                     {GL_LINEAR_MIPMAP_NEAREST, GL_LINEAR_MIPMAP_LINEAR}};
    const GLint addresses[] = {GL_REPEAT, GL_MIRRORED_REPEAT, GL_CLAMP_TO_EDGE, GL_CLAMP_TO_BORDER};
    const GLenum axes[] = {GL_TEXTURE_WRAP_S, GL_TEXTURE_WRAP_T, GL_TEXTURE_WRAP_R};
    SamplerOptions options = sampler_options(described);
    GLuint sampler;
    glGenSamplers(1, &sampler);
    glSamplerParameteri(sampler, GL_TEXTURE_MAG_FILTER, filters[options.filter]);
    glSamplerParameteri(sampler, GL_TEXTURE_MIN_FILTER, with_levels[options.filter][options.mip_filter]);
    for (int axis = 0; axis < 3; axis++) glSamplerParameteri(sampler, axes[axis], addresses[options.address[axis]]);
    glSamplerParameteri(sampler, GL_TEXTURE_COMPARE_MODE, options.compares ? GL_COMPARE_REF_TO_TEXTURE : GL_NONE);
    glSamplerParameteri(sampler, GL_TEXTURE_COMPARE_FUNC, GL_NEVER + (GLint)options.compare);
    GLint white = options.border == 2, opaque = options.border != 0;
    if (options.integers) {
        glSamplerParameterIiv(sampler, GL_TEXTURE_BORDER_COLOR, (GLint[]){white, white, white, opaque});
    } else {
        glSamplerParameterfv(sampler, GL_TEXTURE_BORDER_COLOR, (GLfloat[]){white, white, white, opaque});
    }
    return sampler;
}

#endif
