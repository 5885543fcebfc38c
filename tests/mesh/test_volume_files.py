import gzip
import re
import sys

import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import vkcompute as vkc
from vkcompute.mesh.io import read_volume

VALUES = np.random.default_rng(0).integers(1000, size=(5, 6, 7)).astype("int16")
AFFINE = np.array([[0, -2, 0, 10], [0.5, 0, 0, 20], [0, 0, -3, 30], [0, 0, 0, 1]])


def check(path, values, affine):
    volume = read_volume(path)
    assert_array_equal(np.asarray(volume.values), values, strict=True)
    assert_allclose(volume.affine, affine, atol=1e-6)


def refused(path, cause):
    with pytest.raises(vkc.FormatError, match=rf"{path.name}.*{cause}"):
        read_volume(path)


def save(path, values):
    if ".nii" in path.name:
        nibabel.save(nibabel.Nifti1Image(values, AFFINE), path)
    else:
        writers = {".nrrd": nrrd.write, ".tif": tifffile.imwrite, ".npy": np.save}
        writers[path.suffix](str(path), values)
    return path


@pytest.mark.parametrize(("name", "dtype"), [("CT_pitch.nii.gz", "uint8"), ("anatomical.nii", "int16")])
def test_real_nifti_files(data, name, dtype):
    image = nibabel.load(data / "volumes" / name)
    check(data / "volumes" / name, image.get_fdata().astype(dtype), image.affine)


def test_a_real_nrrd_file(data):
    path = data / "volumes/BallBinary30x30x30_gz.nrrd"
    stored = np.frombuffer(gzip.decompress(path.read_bytes().partition(b"\n\n")[2]), "<i2")
    check(path, stored.reshape(30, 30, 30).T, np.eye(4))


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("name", ["a.nii", "a.b.NII.GZ"])
def test_nifti_is_scaled_and_loses_its_trailing_axes(tmp_path, kind, name):
    image = kind(VALUES[..., None, None], AFFINE)
    image.header.set_slope_inter(0.5, -1024)
    nibabel.save(image, tmp_path / name)
    check(tmp_path / name, VALUES.astype("f4") / 2 - 1024, AFFINE)


@pytest.mark.parametrize(
    ("sform", "qform", "expected"), [(1, 1, np.diag([7, 8, 9, 1])), (0, 1, AFFINE), (0, 0, np.diag([0.5, 2, 3, 1]))]
)
def test_nifti_is_placed_by_sform_then_qform_then_spacing(tmp_path, sform, qform, expected):
    image = nibabel.Nifti1Image(VALUES, None)
    image.header.set_sform(np.diag([7, 8, 9, 1]), sform)
    image.header.set_qform(AFFINE, qform)
    nibabel.save(image, tmp_path / "a.nii")
    check(tmp_path / "a.nii", VALUES, expected)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
@pytest.mark.parametrize("encoding", ["raw", "gzip", "ascii"])
def test_nrrd(tmp_path, name, encoding):
    placed = {"space": "LPS", "space directions": AFFINE[:3, :3].T, "space origin": AFFINE[:3, 3]}
    for header, affine in ((placed, AFFINE), ({"spacings": [2, np.nan, 3]}, np.diag([2, 1, 3, 1]))):
        nrrd.write(str(tmp_path / name), VALUES.astype(">i2"), header | {"encoding": encoding})
        check(tmp_path / name, VALUES, affine)


def test_nrrd_axes_that_are_not_space(tmp_path):
    header = {"kinds": ["list", *["domain"] * 3], "space directions": np.vstack([[np.nan] * 3, 2 * np.eye(3)])}
    nrrd.write(str(tmp_path / "a.nrrd"), VALUES[None], header)
    check(tmp_path / "a.nrrd", VALUES, np.diag([2, 2, 2, 1]))
    nrrd.write(str(tmp_path / "a.nrrd"), VALUES[:3], {"kinds": ["RGB-color", "domain", "domain"]})
    refused(tmp_path / "a.nrrd", "RGB")


def test_a_detached_header_names_its_lost_data(tmp_path):
    nrrd.write(str(tmp_path / "a.nhdr"), VALUES, {"encoding": "raw"})
    (tmp_path / "a.raw").unlink()
    with pytest.raises(vkc.MissingFileError, match=r"a\.raw"):
        read_volume(tmp_path / "a.nhdr")


OME = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 300, "PhysicalSizeZUnit": "nm"}


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({}, [1, 1, 1]),
        ({"metadata": None, "byteorder": ">", "compression": "zlib", "resolution": (72, 72)}, [1, 1, 1]),
        ({"resolution": (100, 50), "resolutionunit": "centimeter"}, [0.1, 0.2, 0.1]),
        ({"imagej": True, "resolution": (2, 4), "metadata": {"axes": "ZYX", "spacing": 3}}, [0.5, 0.25, 3]),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um", "zunit": "mm"}}, [0.5, 0.5, 1000]),
        ({"ome": True, "metadata": OME}, [0.5, 0.25, 0.3]),
    ],
)
def test_a_tiff_stack_has_x_across_and_z_through_its_pages(tmp_path, options, spacing):
    tifffile.imwrite(tmp_path / "a.tif", VALUES, **options)
    check(tmp_path / "a.tif", VALUES.T, np.diag([*spacing, 1]))


def test_imagejs_calibration_is_applied(tmp_path):
    stored = (VALUES.astype(int) + 32768).astype("u2")
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, metadata={"axes": "ZYX", "cf": 0, "c0": -32768, "c1": 1})
    check(tmp_path / "a.tif", VALUES.T.astype("f4"), np.eye(4))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_lzw_needs_no_other_package(tmp_path, dtype):
    first, *rest = map(Image.fromarray, VALUES.astype(dtype))
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    check(tmp_path / "a.tif", VALUES.T.astype(dtype), np.eye(4))


def test_pages_that_were_appended_one_by_one(tmp_path):
    for page in VALUES:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    check(tmp_path / "a.tif", VALUES.T, np.eye(4))
    tifffile.imwrite(tmp_path / "a.tif", VALUES[0, 1:], append=True)
    refused(tmp_path / "a.tif", "do not make one stack")


def test_a_folder_of_slices(tmp_path):
    refused(tmp_path, "has no slices")
    for number, page in enumerate(VALUES, 8):
        tifffile.imwrite(tmp_path / f"scan2_{number}.TIF", page, resolution=(5, 5), resolutionunit="centimeter")
    for name in ("._scan2_8.tif", "notes.txt"):
        (tmp_path / name).write_text("not a slice")
    check(tmp_path, VALUES.T, np.diag([2, 2, 2, 1]))
    tifffile.imwrite(tmp_path / "scan2_11.TIF", VALUES[0].astype("f4"))
    refused(tmp_path, r"scan2_11.*float32, and scan2_8")
    (tmp_path / "scan2_11.TIF").unlink()
    refused(tmp_path, "missing.*scan2_10.TIF and scan2_12")


def test_an_ome_stack_in_several_files(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(5)
    )
    sizes = 'SizeX="7" SizeY="6" SizeZ="5" SizeC="1" SizeT="1" PhysicalSizeX="2" PhysicalSizeZ="3"'
    image = f'<Image><Pixels DimensionOrder="XYZCT" Type="int16" {sizes}>{planes}</Pixels></Image>'
    for z, page in enumerate(VALUES):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}">{image}</OME>'
        tifffile.imwrite(tmp_path / f"{z}.ome.tif", page, description=xml, metadata=None)
    for path in (tmp_path, tmp_path / "2.ome.tif"):
        check(path, VALUES.T, np.diag([2, 2, 3, 1]))
    (tmp_path / "4.ome.tif").unlink()
    refused(tmp_path / "0.ome.tif", "4.ome.tif")


@pytest.mark.parametrize("dtype", ["bool", "float16", "int64"])
def test_an_array_is_mapped(tmp_path, dtype):
    path = save(tmp_path / "a.npy", np.asfortranarray(VALUES.astype(dtype)[..., None]))
    check(path, VALUES.astype(dtype), np.eye(4))
    assert isinstance(read_volume(path).values, np.memmap)


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.tif", "a.npy"])
def test_what_is_not_a_volume(tmp_path, name):
    refused(save(tmp_path / name, VALUES[0]), "is 2D")
    refused(save(tmp_path / name, VALUES[:1]), "is (flat|2D)")
    refused(save(tmp_path / name, np.stack([VALUES] * 2)), "is 4D")
    if name != "a.nrrd":
        refused(save(tmp_path / name, VALUES.astype("complex64")), "complex64")
    (tmp_path / name).write_text("some words\n" * 99)
    refused(tmp_path / name, "not a")
    (tmp_path / name).write_text("")
    refused(tmp_path / name, "is empty")


def test_colour_is_refused(tmp_path):
    refused(save(tmp_path / "a.tif", np.zeros((8, 9, 3), "u1")), "RGB")
    refused(save(tmp_path / "a.nii", np.zeros((4, 5, 6), [(name, "u1") for name in "RGB"])), "RGB")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.npy", "plain.tif", "imagej.tif", "ome.tif"])
def test_a_file_that_is_cut_is_never_read_as_a_smaller_volume(tmp_path, name, caplog):
    path = tmp_path / name
    if name == "plain.tif":
        first, *rest = map(Image.fromarray, VALUES.astype("u2"))
        first.save(path, save_all=True, append_images=rest)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, VALUES, metadata={"axes": "ZYX"}, **{path.stem: True})
    else:
        save(path, VALUES)
    whole, expected, refusals = path.read_bytes(), np.array(read_volume(path).values), 0
    for size in range(1, len(whole), 13):
        path.write_bytes(whole[:size])
        try:
            assert_array_equal(read_volume(path).values, expected)
        except vkc.FormatError as error:
            refusals += name in str(error)
    assert refusals > 20 and not caplog.records


@pytest.mark.parametrize(("name", "pack"), [("a.nii", bytes), ("a.nii.gz", gzip.compress)])
def test_a_header_that_claims_trillions_of_voxels(tmp_path, name, pack):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    (tmp_path / name).write_bytes(pack(header.binaryblock + bytes(2000)))
    refused(tmp_path / name, "cut short.*27,000,000,000,000 voxels")


def test_an_affine_that_flattens_the_volume(tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), VALUES, {"spacings": [1, 0, 1]})
    refused(tmp_path / "a.nrrd", "spacing or orientation")


@pytest.mark.parametrize(("name", "module"), [("a.nii", "nibabel"), ("a.nrrd", "nrrd")])
def test_a_missing_extra_gives_the_install_line(tmp_path, monkeypatch, name, module):
    path = save(tmp_path / name, VALUES)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(vkc.UnavailableError, match=r'pip install "vkcompute\[mesh\]"'):
        read_volume(path)


def slices(folder, form, numbers):
    for number, page in zip(numbers.split(), VALUES, strict=False):
        tifffile.imwrite(folder / f"{form.format(number)}.tif", page)
    return folder


@pytest.mark.parametrize(
    ("form", "numbers"),
    [
        ("s_z{}_c1", "000 001 002 003 004"),
        ("z_{}", "0 0.25 0.5 0.75 1"),
        ("z_{}", "0.05 0.1 0.15 0.2 0.25"),
        ("z_{}mm", "0,33 0,67 1 1,33 1,67"),
        ("z{}", "-1 -0.5 0 +0.5 +1"),
        ("z_{}", "-12 -11 -10 -9 -8"),
        ("{}", "-50 -40 -30 -20 -10"),
        ("slice-{}", "8 9 10 11 12"),
        ("z-{}", "0 1 2 3 4"),
        ("z-{}", "08 09 10 11 12"),
        ("quartz-{}", "8 9 10 11 12"),
        ("2024-01-{}", "8 9 10 11 12"),
        ("scan2.{}", "8 9 10 11 12"),
        ("1.2.840.{}", "8 9 10 11 12"),
        ("s{}", "1_z9.5 2_z9 3_z8.5 4_z8 5_z7.5"),
        ("{}", "a b c d e"),
    ],
)
def test_slices_go_by_their_numbers_and_leave_no_gap(tmp_path, form, numbers):
    check(slices(tmp_path, form, numbers), VALUES.T, np.eye(4))
    if numbers[0] != "a":
        before, lost, after = (f"{form.format(number)}.tif" for number in numbers.split()[2:])
        (tmp_path / lost).unlink()
        refused(tmp_path, re.escape(f"between {before} and {after}"))


@pytest.mark.parametrize(
    ("names", "cause"),
    [("z0_c1 z0_c2 z1_c1 z1_c2", "no one number"), ("1 01 2", "no one number"), ("s1 s2 s3 preview", "differ in more")],
)
def test_a_folder_that_holds_more_than_one_stack(tmp_path, names, cause):
    refused(slices(tmp_path, "{}", names), cause)


@pytest.mark.parametrize(
    ("fields", "spacing", "origin"),
    [
        ("spacings: 2 1 4\naxis mins: 10 nan -30", [2, 1, 4], [11, 0, -28]),
        ("spacings: 2 1 4\naxismins: 10 20 30\ncenters: node cell ???", [2, 1, 4], [10, 20.5, 32]),
        ("axis mins: 0 0 7\naxis maxs: 8 3 0\ncenterings: node cell cell", [2, 0.5, -1], [0, 0.25, 6.5]),
        ("spacings: 2 2 2\naxis maxs: 8 12 nan\ncenters: node cell cell", [2, 2, 2], [0, 1, 0]),
    ],
)
def test_nrrd_is_placed_by_the_ends_of_its_axes(tmp_path, fields, spacing, origin):
    header = f"NRRD0004\ntype: short\ndimension: 3\nsizes: 5 6 7\nendian: little\nencoding: raw\n{fields}\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.encode() + VALUES.astype("<i2").tobytes("F"))
    check(tmp_path / "a.nrrd", VALUES, np.vstack([np.c_[np.diag(spacing), origin], [0, 0, 0, 1]]))


NHDR = (
    "NRRD0004\n# un cœur\ntype: short\ndimension: 3\nspace: LPS\nsizes: 5 6 7\nendian: little\nencoding: raw\n"
    "space directions: (0,0.5,0) (-2,0,0) (0,0,-3)\nspace origin: (10,20,30)\nSizes:=of the writer's own\n"
)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("space ", "space"),
        lambda text: text.replace(",", ", ").replace("NRRD0004", "NRRD0006"),
        str.upper,
    ],
)
def test_an_nrrd_header_as_editors_save_it(tmp_path, saved):
    data = VALUES.astype("<i2").tobytes("F")
    (tmp_path / "tête 1.raw").write_bytes(data)
    (tmp_path / "a.nhdr").write_bytes((saved(NHDR) + "data file: tête 1.raw\n").encode())
    (tmp_path / "a.nrrd").write_bytes(saved(NHDR + "\n").encode() + data)
    for name in ("a.nhdr", "a.nrrd"):
        check(tmp_path / name, VALUES, AFFINE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (NHDR.replace("(10,", "(10,5,").encode(), "space origin: expected 3 numbers with a decimal point"),
        (NHDR.replace("\n", "\r").encode(), "CR alone"),
        (NHDR.replace("type:", "type").encode(), "expected 'field: value'"),
        ((NHDR.replace("(0,0,-3)", "none") + "\n" + "0" * 420).encode(), "axis 3 has no direction"),
        (NHDR.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_nrrd_header(tmp_path, content, cause):
    (tmp_path / "a.nhdr").write_bytes(content)
    refused(tmp_path / "a.nhdr", cause)


@pytest.mark.parametrize("names", ["z-3 z-2 z-1", "a_Z-1.5 a_Z-1 a_Z-0.5"])
def test_slices_that_may_lie_below_zero(tmp_path, names):
    refused(slices(tmp_path, "{}", names), "minus sign or a hyphen")


@pytest.mark.parametrize("compression", ["raw", "tiff_adobe_deflate", "tiff_lzw"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_slices_are_turned_upright(tmp_path, orientation, compression):
    pages = [Image.fromarray(page) for page in VALUES.astype("u2")]
    options = {"compression": compression, "tiffinfo": {274: orientation}, "dpi": (12.7, 25.4)}
    pages[0].save(tmp_path / "stack.tif", save_all=True, append_images=pages[1:], **options)
    (tmp_path / "slices").mkdir()
    for at, page in enumerate(pages):
        page.save(tmp_path / f"slices/{at}.tif", **options)
        page.getexif()[274] = orientation
    expected = np.stack([np.asarray(ImageOps.exif_transpose(page)) for page in pages]).T
    for name in ("stack.tif", "slices"):
        check(tmp_path / name, expected, np.diag([1, 2, 2, 1] if orientation > 4 else [2, 1, 2, 1]))


def test_a_slice_that_cannot_be_read_is_not_called_damaged(tmp_path):
    lost = slices(tmp_path, "{}", "1 2 3") / "4.tif"
    lost.touch()
    refused(tmp_path, "4.tif: the file is empty")
    lost.unlink()
    lost.mkdir()
    with pytest.raises(vkc.FileError, match=r"4\.tif: cannot be read"):
        read_volume(tmp_path)


def test_nifti_is_known_by_its_content(tmp_path):
    whole = save(tmp_path / "a.nii", VALUES).read_bytes()
    for name, content in (("packed.nii", gzip.compress(whole)), ("plain.nii.gz", whole), ("mixed.Nii", whole)):
        (tmp_path / name).write_bytes(content)
        check(tmp_path / name, VALUES, AFFINE)
    assert isinstance(read_volume(tmp_path / "a.nii").values, np.memmap)
    nibabel.save(nibabel.Nifti1Pair(VALUES, AFFINE), tmp_path / "pair.hdr")
    refused((tmp_path / "pair.hdr").rename(tmp_path / "pair.nii"), r"\.hdr and \.img pair")


def test_pages_that_are_turned_in_different_ways(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for page, orientation in zip(VALUES, (1, 1, 3, 1, 1), strict=True):
            file.write(page, metadata=None, extratags=[(274, "H", 1, orientation, False)])
    refused(tmp_path / "a.tif", "differ in their Orientation")
