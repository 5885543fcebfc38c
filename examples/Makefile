# Builds the C hosts: `make -C examples`. On Debian they need libvulkan-dev, libegl-dev, libopengl-dev, libgl-dev and
# libjansson-dev.
BUILD ?= .
CFLAGS ?= -std=c11 -O2 -Wall -Wextra

all: $(BUILD)/vulkan_host $(BUILD)/opengl_host

$(BUILD)/vulkan_host: LDLIBS += -lvulkan
$(BUILD)/opengl_host: LDLIBS += -lEGL -lOpenGL

$(BUILD)/%: %.c $(wildcard *.h)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< -ljansson $(LDLIBS)
