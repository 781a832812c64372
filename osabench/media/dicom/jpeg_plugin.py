"""A pydicom decoder plugin for the JPEG variants that Pillow lacks.

GDCM has most of them too, but aborts the process on some corrupt files.
"""

from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

NAME = "osabench"
LOSSLESS_SYNTAXES = [uid.JPEGLossless, uid.JPEGLosslessSV1]
HIGH_THROUGHPUT_SYNTAXES = [uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL]
SYNTAXES = [
    uid.JPEGExtended12Bit,
    *LOSSLESS_SYNTAXES,
    *uid.JPEGLSTransferSyntaxes,
    *HIGH_THROUGHPUT_SYNTAXES,
]


def is_available(syntax: uid.UID) -> bool:
    return syntax in SYNTAXES


def decode_frame(content: bytes, runner: DecodeRunner) -> bytes:
    import imagecodecs

    syntax, is_colour = runner.transfer_syntax, runner.samples_per_pixel == 3
    if syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(content)
    elif syntax in HIGH_THROUGHPUT_SYNTAXES:
        values = imagecodecs.jpeg2k_decode(content)
    else:
        # Equal colour spaces leave the components as stored, for pydicom to convert.
        space = "RGB" if is_colour else None
        values = imagecodecs.jpeg_decode(content, colorspace=space, outcolorspace=space)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    if is_colour:
        runner.set_option("planar_configuration", int(values.shape[-1] != 3))
    return values.tobytes()


for _syntax in SYNTAXES:
    get_decoder(_syntax).add_plugin(NAME, (__name__, "decode_frame"))
