"""The command reads and writes files as NumPy, Pillow and safetensors do."""

import struct
import zlib

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image, ImageOps

TYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "i64": np.int64,
    "i32": np.int32,
    "i16": np.int16,
    "i8": np.int8,
    "u64": np.uint64,
    "u32": np.uint32,
    "u16": np.uint16,
    "u8": np.uint8,
    "bool": np.bool_,
}
ANY_PHOTO = "dim h in 1..99; dim w in 1..99\ninput x: u8[h, w, 3]\noutput y = x"


def sample(dtype, shape=(2, 3, 5)):
    values = np.random.default_rng(0).uniform(0, 120, shape)
    return np.asarray(values > 60 if dtype is np.bool_ else values).astype(dtype)


def identity(declaration):
    return f"input x: {declaration}\noutput y = x"


def copy(netrun, script, source, target="y.npy", status=0):
    return netrun(netrun.script(script), "--device=cpu", "--input", source, "--output", target, status=status)


def read(netrun, script, source):
    copy(netrun, script, source)
    return np.load(netrun.folder / "y.npy")


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("name", TYPES)
def test_every_type_crosses_between_npy_and_safetensors(netrun, tmp_path, name):
    array = sample(TYPES[name])
    script = identity(f"{name}[2, 3, 5]")
    np.save(tmp_path / "x.npy", array)
    copy(netrun, script, "x.npy", "y.safetensors")
    assert_same(safetensors.numpy.load_file(tmp_path / "y.safetensors")["y"], array)
    safetensors.numpy.save_file(
        {"other": sample(np.int8, [3]), "x": array}, tmp_path / "x.safetensors", {"a": "b"}
    )
    assert_same(read(netrun, script, "x.safetensors"), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_npy_versions_and_orders(netrun, tmp_path, version, order, dtype):
    array = sample(np.float32)
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, array.astype(dtype, order=order), version)
    assert_same(read(netrun, identity("f32[2, 3, 5]"), "x.npy"), array)


@pytest.mark.parametrize("dtype", [">f8", ">f2", ">i8", "<u2", "i1", "?"])
def test_npy_of_another_type_is_converted(netrun, tmp_path, dtype):
    array = np.asfortranarray(sample(np.uint8).astype(dtype))
    np.save(tmp_path / "x.npy", array)
    assert_same(read(netrun, identity("f32[2, 3, 5]"), "x.npy"), array.astype(np.float32))


@pytest.mark.parametrize(
    ("value", "name", "message"),
    [
        (np.float32(1), "i32", "floats never become integers"),
        (np.float32(70000), "f16", "70000, which f16 cannot hold"),
        (np.float64(1e300), "f32", "which f32 cannot hold"),
        (np.float32("inf"), "fp8", "which fp8 cannot hold"),
        (np.int64(2**31), "i32", "which i32 cannot hold"),
        (np.int8(-1), "u8", "-1, which u8 cannot hold"),
        (np.uint64(2**63), "i64", "which i64 cannot hold"),
        (np.int32(2049), "f16", "2049, which f16 cannot hold"),
        (np.int64(2**53 + 1), "f64", "which f64 cannot hold"),
        (np.uint8(2), "bool", "2, which bool cannot hold"),
        (np.complex64(1), "f32", "is not an integer, a float or a boolean"),
        (np.datetime64("2020"), "i64", "is not an integer, a float or a boolean"),
    ],
)
def test_a_conversion_that_changes_a_meaning_is_refused(netrun, tmp_path, value, name, message):
    np.save(tmp_path / "x.npy", [value])
    assert message in copy(netrun, identity(f"{name}[1]"), "x.npy", status=1).stderr


@pytest.mark.parametrize("shape", [[], [7]])
def test_npy_of_low_rank(netrun, tmp_path, shape):
    array = sample(np.int32, shape)
    np.save(tmp_path / "x.npy", array)
    assert_same(read(netrun, identity(f"i32{shape}"), "x.npy"), array)


def test_bf16_is_f32_in_npy_and_itself_in_safetensors(netrun, tmp_path):
    import torch
    from safetensors.torch import load_file, save_file

    tensor = torch.from_numpy(sample(np.float32)).bfloat16()
    save_file({"any name": tensor}, tmp_path / "x.safetensors")
    assert_same(read(netrun, identity("bf16[2, 3, 5]"), "x.safetensors"), tensor.float().numpy())
    copy(netrun, identity("bf16[2, 3, 5]"), "y.npy", "y.safetensors")
    result = load_file(tmp_path / "y.safetensors")["y"]
    assert result.dtype == torch.bfloat16
    assert torch.equal(result, tensor)


def test_bin_is_the_buffer_in_the_tensors_format(netrun, tmp_path):
    array = sample(np.float16, (1, 3, 2, 4))
    hwc8 = np.pad(array.transpose(0, 2, 3, 1), [(0, 0), (0, 0), (0, 0), (0, 5)])
    hwc8.tofile(tmp_path / "x.bin")
    script = "input x: f16[1, 3, 2, 4] @format(hwc8)\noutput y = x"
    assert_same(read(netrun, script, "x.bin"), array)
    copy(netrun, script + " @format(hwc)", "x.bin", "y.bin")
    assert (tmp_path / "y.bin").read_bytes() == array.transpose(0, 2, 3, 1).tobytes()

    array.tofile(tmp_path / "x.bin")
    assert "48 bytes" in copy(netrun, script, "x.bin", status=1).stderr


def photo(mode="RGB"):
    return Image.fromarray(sample(np.uint8, (21, 34, 4)) * 2).convert(mode)


def as_pillow_reads(path):
    return np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGBA"))[:, :, :3]


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("x.jpg", "RGB", {}),
        ("x.JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        ("x.jpg", "L", {}),
        ("x.jpg", "CMYK", {}),
        ("x.jpg", "RGB", {"format": "PNG"}),
        ("x.png", "RGBA", {}),
        ("x.png", "L", {}),
        ("x.png", "LA", {}),
        ("x.png", "1", {}),
        ("x.png", "P", {}),
        ("x.png", "P", {"bits": 2}),
        ("x.png", "P", {"transparency": 0}),
    ],
)
def test_images_decode_as_in_pillow(netrun, tmp_path, name, mode, options):
    photo(mode).save(tmp_path / name, **options)
    assert_same(read(netrun, ANY_PHOTO, name), as_pillow_reads(tmp_path / name))


def test_16_bit_png_keeps_the_high_byte(netrun, tmp_path):
    grey = sample(np.uint16, (5, 7)) * 501
    Image.fromarray(grey).save(tmp_path / "x.png")
    assert_same(read(netrun, ANY_PHOTO, "x.png"), np.dstack([grey >> 8] * 3).astype(np.uint8))


def write_png(path, pixels, colour_type, interlaced):
    """Pillow writes neither 16-bit colour nor interlacing."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    passes = [pixels[y::dy, x::dx] for y, x, dy, dx in adam7] if interlaced else [pixels]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for part in passes for row in part)
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, colour_type, 0, 0, interlaced)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


@pytest.mark.parametrize(("channels", "colour_type", "interlaced"), [(3, 2, 0), (4, 6, 1), (2, 4, 0)])
def test_16_bit_colour_decodes_as_in_pillow(netrun, tmp_path, channels, colour_type, interlaced):
    write_png(tmp_path / "x.png", sample(np.uint16, (9, 11, channels)) * 501, colour_type, interlaced)
    assert_same(read(netrun, ANY_PHOTO, "x.png"), as_pillow_reads(tmp_path / "x.png"))


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("name", "endian"), [("x.jpg", "<"), ("x.png", ">")])
def test_photos_are_turned_upright(netrun, tmp_path, name, endian, orientation):
    exif = Image.Exif()
    exif.endian = endian
    exif[0x10F] = "a camera"
    exif[0x112] = orientation
    photo().save(tmp_path / name, exif=exif)
    assert_same(read(netrun, ANY_PHOTO, name), as_pillow_reads(tmp_path / name))


def test_an_image_fills_a_planar_batch_of_one(netrun, tmp_path):
    photo().save(tmp_path / "x.png")
    assert_same(
        read(netrun, identity("u8[1, 3, 21, 34]"), "x.png"), np.asarray(photo()).transpose(2, 0, 1)[None]
    )
    assert "an image fills" in copy(netrun, identity("f32[1, 3, 21, 34]"), "x.png", status=1).stderr


@pytest.mark.parametrize(
    ("name", "options"), [("x.jpg", {}), ("x.jpg", {"progressive": True}), ("x.png", {})]
)
def test_truncated_images_are_errors(netrun, tmp_path, name, options):
    path = tmp_path / name
    photo().save(path, **options)
    whole = path.read_bytes()
    for size in [20, len(whole) * 3 // 4, len(whole) - 4]:
        path.write_bytes(whole[:size])
        assert f"cannot read '{name}': it is cut short" in copy(netrun, ANY_PHOTO, name, status=1).stderr


def test_a_flawed_jpeg_is_read_only_if_no_pixel_is_lost(netrun, tmp_path):
    path = tmp_path / "x.jpg"
    photo().save(path)
    whole, expected = path.read_bytes(), as_pillow_reads(path)
    start_of_scan, end_of_image = b"\xff\xda", b"\xff\xd9"
    path.write_bytes(whole.replace(start_of_scan, b"junk" + start_of_scan) + b"a trailer")
    assert_same(read(netrun, ANY_PHOTO, "x.jpg"), expected)
    path.write_bytes(whole[:-100] + end_of_image)
    assert "Corrupt JPEG data" in copy(netrun, ANY_PHOTO, "x.jpg", status=1).stderr
