import pytest
import timm
import torch
from safetensors.torch import save_file

from osabench import InputError
from osabench.core.protocol import NetworkSettings
from osabench.nn.backbone import create_backbone
from support import tiny

FRAMES = torch.rand(2, 64, 64, generator=torch.Generator().manual_seed(0))


def create_encoder(registry, backbone):
    protocol = tiny.create_protocol({"network.backbone": backbone})
    network = registry.resolve_model("baseline").create_network(protocol, 0, pretrained=False)
    return network.trunk.encoder.eval()


def record_backbone_input(encoder):
    inputs = []
    with encoder.backbone.register_forward_pre_hook(lambda _, images: inputs.extend(images)):
        encoder(FRAMES)
    return inputs[0][:, 0]


@pytest.mark.parametrize(
    "name",
    [
        "test_resnet",
        "test_convnext",
        "test_mambaout",
        pytest.param("swin_tiny_patch4_window7_224", marks=pytest.mark.slow),
    ],
)
def test_feature_maps_are_nchw_at_strides_4_8_16(registry, name):
    encoder = create_encoder(registry, name)
    channels = encoder.backbone.feature_info.channels()
    shapes = [feature_map.shape[1:] for feature_map in encoder(FRAMES)]
    assert shapes == [(channels[0], 16, 16), (channels[1], 8, 8), (128, 4, 4)]


@pytest.mark.parametrize(
    ("name", "mean", "sd"), [("test_resnet", 0.5, 0.5), ("mobilenetv3_small_050", 0.45, 0.225)]
)
def test_normalization_follows_backbone_configuration(registry, name, mean, sd):
    config = timm.get_pretrained_cfg(name)
    assert (config.mean[1], config.std[1]) == pytest.approx((mean, sd), abs=0.01)
    images = record_backbone_input(create_encoder(registry, name))
    assert torch.equal(images, (FRAMES - mean) / sd)


@pytest.mark.parametrize("name", ["test_resnet", "mobilenetv3_small_050"])
@pytest.mark.parametrize("stored", [None, (0.25, 2.0)])
def test_weights_keep_normalization_of_their_training(registry, name, stored):
    encoder = create_encoder(registry, name)
    weights = {key: value for key, value in encoder.state_dict().items() if key != "normalization"}
    encoder.load_state_dict(weights | ({"normalization": torch.tensor(stored)} if stored else {}))
    encoder.load_state_dict({}, strict=False)
    mean, sd = stored or (0.45, 0.225)
    assert torch.equal(record_backbone_input(encoder), (FRAMES - mean) / sd)


@pytest.mark.parametrize("name", ["maxvit_pico_rw_256", "inception_v3"])
def test_unsupported_size_raises_input_error(name):
    with pytest.raises(InputError, match=r"does not accept data\.size=112"):
        create_backbone(NetworkSettings(backbone=name), 112, pretrained=False)


def test_download_failure_raises_input_error(monkeypatch):
    def raise_connection_error(*arguments, **options):
        raise OSError("no connection")

    monkeypatch.setattr("timm.models._builder.load_pretrained", raise_connection_error)
    with pytest.raises(InputError, match=r"no connection(.|\n)*network.pretrained=false"):
        create_backbone(NetworkSettings(backbone="test_resnet"), 64, pretrained=True)


def test_cached_weights_load_without_request_to_hub(tmp_path, monkeypatch):
    weights = timm.create_model("test_resnet").state_dict()
    repository = tmp_path / "models--timm--test_resnet.r160_in1k"
    for directory in ("refs", "snapshots/abc"):
        (repository / directory).mkdir(parents=True)
    (repository / "refs/main").write_text("abc")
    save_file(weights, repository / "snapshots/abc/model.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("timm.models._hub.hf_hub_download", pytest.fail)
    backbone, _ = create_backbone(NetworkSettings(backbone="test_resnet"), 64, pretrained=True)
    assert torch.equal(backbone.layer1[0].conv1.weight, weights["layer1.0.conv1.weight"])
