"""Linear filters on images and signals."""

from vkcompute.image._filters import box, convolve, correlate, fir, gaussian, highpass, sharpen

__all__ = ["box", "convolve", "correlate", "fir", "gaussian", "highpass", "sharpen"]
