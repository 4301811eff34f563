"""The workloads: a name, a problem, the base optimizer, batch size, steps and weight decay."""

import random
from functools import partial

import numpy as np

from benchmarks.regret import image_problems as image
from benchmarks.regret import pretrained_problems as pretrained
from benchmarks.regret import synthetic_problems as synthetic
from benchmarks.regret import text_problems as text
from benchmarks.regret import unlabelled_problems as unlabelled
from benchmarks.regret.redraw import redraw
from benchmarks.regret.workload import Workload
from models.published import bert, original_bert, roberta, t5_encoder
from training.settings import Settings

_mnist = partial(image.classifier, name="mnist")
_fashion = partial(image.classifier, name="fashion_mnist")
_paper_mlp = partial(_mnist, hidden=(500, 200), shrink=1)
_wide = partial(image.digits, hidden=(500, 200))
_regression = partial(synthetic.friedman, scale=0.2, offset=-3)
_raw_regression = partial(synthetic.friedman, scale=10, offset=100)
_offset_regression = partial(synthetic.friedman, scale=0.5, offset=5)
_transformer = partial(text.transformer, length=16, width=32, layers=2, heads=2)
_small_transformer = partial(_transformer, length=8, layers=1)
_narrow_transformer = partial(text.transformer, length=12, width=16, layers=2, heads=2)
_wide_transformer = partial(text.transformer, length=8, width=96, layers=1, heads=4)
_thin_transformer = partial(text.transformer, length=10, width=20, layers=1, heads=2)
_deep_transformer = partial(text.transformer, length=8, width=16, layers=3, heads=2)
_large_transformer = partial(text.transformer, length=128, width=384, layers=6, heads=6)
_shifted = partial(image.moved_mnist, move=partial(np.roll, shift=1, axis=2))
_mirrored = partial(image.moved_mnist, move=partial(np.flip, axis=2))
_turned = partial(image.moved_mnist, move=partial(np.rot90, axes=(1, 2)))
_inverted = partial(image.moved_mnist, move=lambda x: 1 - x)
_upside_down = partial(image.moved_mnist, move=partial(np.flip, axis=1))
_faint = partial(image.moved_mnist, move=lambda x: 0.3 * x + 0.1)
_transposed = partial(image.moved_mnist, move=lambda x: x.swapaxes(1, 2))
_lowered = partial(image.moved_mnist, move=partial(np.roll, shift=3, axis=1))
_bright = partial(image.moved_mnist, move=lambda x: 2 * x + 0.2)
_half = partial(image.moved_mnist, move=lambda x: x * (np.arange(14) < 7)[:, None])
_slid = partial(image.moved_mnist, move=partial(np.roll, shift=(2, -2), axis=(1, 2)))
_dimmed = partial(image.moved_mnist, move=lambda x: x**3)
_to_fashion = partial(image.other_data, source="mnist", target="fashion_mnist")
_to_mnist = partial(image.other_data, source="fashion_mnist", target="mnist")
_cifar_resnet = partial(image.small_resnet, name="cifar10", shrink=2)
_coarse_cifar_resnet = partial(_cifar_resnet, shrink=4)
_shifted_cifar_resnet = partial(_coarse_cifar_resnet, augment=True)
_cifar_batch_norm = partial(image.batch_norm_mlp, name="cifar10", shrink=4)
_fashion_batch_norm = partial(image.batch_norm_mlp, name="fashion_mnist", shrink=2)
_minilm = partial(pretrained.encoder, model="sentence-transformers/all-MiniLM-L6-v2", network=bert)
_minilm_lora = partial(_minilm, lora_rank=8)
_minilm_l12 = partial(_minilm, model="sentence-transformers/all-MiniLM-L12-v2")
_bert = partial(pretrained.encoder, model="google-bert/bert-base-cased", network=original_bert)
_roberta = partial(pretrained.encoder, model="FacebookAI/roberta-base", network=roberta)
_t5_small = partial(pretrained.encoder, model="google-t5/t5-small", network=t5_encoder)
_distilgpt2 = partial(pretrained.language_model, model="distilbert/distilgpt2")
_imagenet_resnet = partial(pretrained.resnet18, model="timm/resnet18.a1_in1k")
_fashion_resnet = partial(image.small_resnet, name="fashion_mnist", shrink=4)
_resnet18 = partial(image.resnet18, settings=Settings("cifar10", "resnet18"))
_fashion_resnet18 = partial(image.resnet18, settings=Settings("fashion_mnist", "resnet18"))
_large_resnet = partial(image.resnet18, settings=Settings("cifar10", "resnet18-cifar", bf16=True))
_mlp_6m = partial(_fashion, hidden=(2048, 2048), shrink=1)
_mlp_15m = partial(image.cifar_mlp, hidden=(4096, 512), shrink=1)
_mlp_57m = partial(_fashion, hidden=(8192, 6144), shrink=1)
_transformer_3m = partial(text.transformer, length=32, width=256, layers=4, heads=4)
_transformer_6m = partial(text.transformer, length=16, width=512, layers=2, heads=8)

DESIGN = [
    Workload("mnist_mlp", partial(_mnist, hidden=(128, 64)), "sgd", 32, 4000),
    Workload("mnist_batch_4", partial(_mnist, hidden=(48,)), "sgd", 4, 20_000),
    Workload("mnist_200_steps", partial(_mnist, hidden=(256, 128)), "momentum", 32, 200),
    Workload("fashion_mlp", partial(_fashion, hidden=(96, 48)), "adamw", 128, 2000, 0.01),
    Workload("fashion_batch_2000", partial(_fashion, hidden=(24,)), "momentum", 2000, 600),
    Workload("fashion_100_steps", partial(_fashion, hidden=(96, 48)), "adamw", 128, 100),
    Workload("deep_fashion", partial(_fashion, hidden=(128,) * 4), "sgd", 64, 500),
    Workload("layer_norm_mlp", image.layer_norm_mlp, "sgd", 8, 20_000, 1e-4),
    Workload("wide_130_steps", _wide, "sgd", 32, 130),
    Workload("wide_momentum", _wide, "momentum", 64, 100),
    Workload("wide_adamw", _wide, "adamw", 16, 150, 0.01),
    Workload("digits_full_batch", image.digits, "momentum", 997, 300, 1e-3),
    Workload("cifar_mlp", partial(image.cifar_mlp, hidden=(96, 48)), "momentum", 64, 2500, 5e-4),
    Workload("cifar_resnet", _cifar_resnet, "momentum", 16, 500, 5e-4),
    Workload("raw_regression", _raw_regression, "sgd", 32, 5000),
    Workload("short_regression", _regression, "momentum", 64, 200),
    Workload("long_regression", _regression, "adamw", 8, 10**5, 0.1),
    Workload("surface_full_batch", synthetic.surface, "adamw", 1024, 800),
    Workload("transformer", _transformer, "adamw", 12, 800, 0.1),
    Workload("gru_text", text.gru, "adamw", 16, 1000),
    Workload("word_embeddings", text.word_embeddings, "sgd", 64, 3000),
    Workload("ratings", synthetic.ratings, "adamw", 128, 3000),
    Workload("vae", unlabelled.vae, "adamw", 32, 2000),
    Workload("diffusion", unlabelled.diffusion, "adamw", 64, 2500, 0.01),
    Workload("shifted_mnist", _shifted, "adamw", 32, 300),
    Workload("mnist_to_fashion", _to_fashion, "momentum", 32, 250),
    Workload("paper_mlp", _paper_mlp, "momentum", 64, 300),
    Workload("noisy_labels", image.noisy_labels, "adamw", 4, 30_000, 0.05),
    Workload("cifar_linear", partial(image.cifar_mlp, hidden=()), "sgd", 16, 10_000, 1e-3),
    Workload("convnet", image.convnet, "adamw", 32, 1000, 0.01),
    Workload("fashion_resnet", _fashion_resnet, "sgd", 32, 300, 5e-4),
    Workload("transformer_momentum", _small_transformer, "momentum", 24, 1200),
    Workload("gru_sgd", text.gru, "sgd", 16, 600),
    Workload("words_adamw", text.word_embeddings, "adamw", 256, 500, 0.1),
    Workload("autoencoder", unlabelled.autoencoder, "adamw", 64, 2000),
    Workload("mixture_density", synthetic.mixture_density, "adamw", 128, 2000),
    Workload("teacher_full_batch", synthetic.teacher, "momentum", 2000, 600, 1e-4),
    Workload("fashion_to_mnist", _to_mnist, "sgd", 16, 500),
    Workload("mirrored_mnist", _mirrored, "adamw", 64, 120, 0.01),
    Workload("mixer", image.mixer, "adamw", 32, 1000, 0.05),
    Workload("tanh_mlp", image.tanh_mlp, "sgd", 16, 3000),
    Workload("fashion_wide", partial(_fashion, hidden=(384,)), "momentum", 128, 150, 1e-4),
    Workload("cifar_resnet_adamw", _coarse_cifar_resnet, "adamw", 32, 400, 0.05),
    Workload("transformer_long", _narrow_transformer, "adamw", 8, 3000, 0.01),
    Workload("next_character", text.next_character, "momentum", 4, 100_000, 1e-5),
    Workload("forecast", synthetic.forecast, "adamw", 32, 800),
    Workload("coupling_flow", synthetic.coupling_flow, "adamw", 128, 2500),
    Workload("flow_matching", synthetic.flow_matching, "momentum", 128, 4000),
    Workload("counts", synthetic.counts, "sgd", 64, 2500, 1e-4),
    Workload("heavy_tails", synthetic.heavy_tails, "momentum", 16, 6000),
    Workload("uneven_features", synthetic.uneven_features, "sgd", 3000, 250, 1e-4),
    Workload("inpainting", unlabelled.inpainting, "sgd", 32, 2000),
    Workload("super_resolution", unlabelled.super_resolution, "adamw", 32, 1500, 0.01),
    Workload("coordinate_network", unlabelled.coordinate_network, "adamw", 4608, 300),
    Workload("matching_halves", unlabelled.matching_halves, "adamw", 128, 1200, 0.1),
    Workload("matching_momentum", unlabelled.matching_halves, "momentum", 64, 600, 1e-4),
    Workload("backwards", text.backwards, "adamw", 32, 200, 0.01),
    Workload("turned_mnist", _turned, "momentum", 32, 400),
    Workload("inverted_mnist", _inverted, "adamw", 128, 100),
    Workload("vision_transformer", image.vision_transformer, "adamw", 32, 1200, 0.05),
    Workload("vision_momentum", image.vision_transformer, "momentum", 64, 400, 1e-4),
    Workload("row_reader", image.row_reader, "adamw", 32, 1000),
    Workload("row_reader_sgd", image.row_reader, "sgd", 16, 2500),
    Workload("hinge", image.hinge_mlp, "sgd", 4, 15_000, 1e-4),
    Workload("hinge_120_steps", image.hinge_mlp, "adamw", 256, 120, 0.01),
    Workload("group_norm", image.group_norm_convnet, "momentum", 32, 1500, 5e-4),
    Workload("cifar_resnet_sgd", _coarse_cifar_resnet, "sgd", 32, 400, 5e-4),
    Workload("clicks", synthetic.clicks, "sgd", 64, 3000),
    Workload("clicks_adamw", synthetic.clicks, "adamw", 512, 300, 0.01),
    Workload("quantiles", synthetic.quantiles, "adamw", 8, 100_000, 0.01),
    Workload("quantiles_momentum", synthetic.quantiles, "momentum", 128, 700),
    Workload("deep_linear", synthetic.deep_linear, "sgd", 1500, 200),
    Workload("deep_linear_adamw", synthetic.deep_linear, "adamw", 1500, 100),
    Workload("set_spread", synthetic.set_spread, "adamw", 64, 2000, 0.01),
    Workload("set_spread_sgd", synthetic.set_spread, "sgd", 16, 5000),
    Workload("pendulum", synthetic.pendulum, "adamw", 128, 1500),
    Workload("pendulum_momentum", synthetic.pendulum, "momentum", 32, 8000),
    Workload("denoising", unlabelled.denoising, "adamw", 32, 1500, 0.01),
    Workload("denoising_momentum", unlabelled.denoising, "momentum", 64, 600),
    Workload("colouring", unlabelled.colouring, "adamw", 64, 800, 0.1),
    Workload("pixel_model", unlabelled.pixel_model, "adamw", 32, 2000),
    Workload("pixel_model_sgd", unlabelled.pixel_model, "sgd", 8, 5000, 1e-4),
    Workload("missing_character", text.missing_character, "adamw", 64, 2500, 0.1),
    Workload("missing_momentum", text.missing_character, "momentum", 256, 200),
    Workload("lstm", text.lstm, "momentum", 16, 1200),
    Workload("transformer_wide", _wide_transformer, "adamw", 16, 400, 0.1),
    Workload("upside_down_mnist", _upside_down, "adamw", 32, 200, 0.01),
    Workload("faint_mnist", _faint, "momentum", 64, 150),
    Workload("transposed_mnist", _transposed, "sgd", 32, 600, 1e-4),
    Workload("vision_sgd", image.vision_transformer, "sgd", 16, 800),
    Workload("row_reader_momentum", image.row_reader, "momentum", 64, 300, 1e-4),
    Workload("hinge_momentum", image.hinge_mlp, "momentum", 32, 1500, 5e-4),
    Workload("group_norm_adamw", image.group_norm_convnet, "adamw", 16, 600, 0.05),
    Workload("cifar_resnet_short", _coarse_cifar_resnet, "momentum", 32, 150, 5e-4),
    Workload("narrow_fashion", partial(_fashion, hidden=(16, 16)), "adamw", 4, 20_000, 0.01),
    Workload("coarse_mnist", partial(_mnist, hidden=(64,) * 3, shrink=4), "adamw", 128, 1500),
    Workload("clicks_momentum", synthetic.clicks, "momentum", 4, 100_000, 1e-5),
    Workload("quantiles_sgd", synthetic.quantiles, "sgd", 32, 4000),
    Workload("quantiles_short", synthetic.quantiles, "adamw", 256, 200, 0.1),
    Workload("deep_linear_momentum", synthetic.deep_linear, "momentum", 1500, 120, 1e-4),
    Workload("set_spread_momentum", synthetic.set_spread, "momentum", 64, 1000),
    Workload("pendulum_sgd", synthetic.pendulum, "sgd", 64, 6000),
    Workload("pendulum_long", synthetic.pendulum, "adamw", 16, 15_000, 0.01),
    Workload("offset_regression", _offset_regression, "adamw", 64, 3000, 0.01),
    Workload("denoising_sgd", unlabelled.denoising, "sgd", 16, 1200),
    Workload("colouring_momentum", unlabelled.colouring, "momentum", 32, 1000, 1e-4),
    Workload("colouring_100_steps", unlabelled.colouring, "adamw", 256, 100),
    Workload("pixel_model_momentum", unlabelled.pixel_model, "momentum", 64, 400),
    Workload("missing_sgd", text.missing_character, "sgd", 32, 3000, 1e-4),
    Workload("lstm_adamw", text.lstm, "adamw", 32, 500, 0.01),
    Workload("transformer_thin", _thin_transformer, "adamw", 16, 1000, 0.05),
    Workload("lowered_mnist", _lowered, "adamw", 16, 600, 0.01),
    Workload("bright_mnist", _bright, "sgd", 64, 300),
    Workload("half_mnist", _half, "momentum", 32, 800, 1e-4),
    Workload("batch_norm_momentum", _fashion_batch_norm, "momentum", 128, 3000, 5e-4),
    Workload("batch_norm_adamw", _cifar_batch_norm, "adamw", 64, 1500, 0.1),
    Workload("batch_norm_sgd", _fashion_batch_norm, "sgd", 16, 5000),
    Workload("cifar_resnet_shifted", _shifted_cifar_resnet, "momentum", 16, 700, 1e-3),
    Workload("gated_adamw", image.gated_mlp, "adamw", 64, 2500, 0.05),
    Workload("gated_sgd", image.gated_mlp, "sgd", 4, 20_000, 1e-4),
    Workload("gated_100_steps", image.gated_mlp, "momentum", 256, 100),
    Workload("experts_adamw", image.experts, "adamw", 32, 4000),
    Workload("experts_momentum", image.experts, "momentum", 128, 800, 1e-4),
    Workload("triangles_adamw", synthetic.triangles, "adamw", 32, 1200, 0.01),
    Workload("triangles_sgd", synthetic.triangles, "sgd", 16, 3000),
    Workload("waiting_momentum", synthetic.waiting_times, "momentum", 8, 100_000, 1e-5),
    Workload("waiting_adamw", synthetic.waiting_times, "adamw", 512, 250, 0.1),
    Workload("character_convnet", text.character_convnet, "adamw", 16, 1500, 0.1),
    Workload("character_convnet_sgd", text.character_convnet, "sgd", 16, 900),
    Workload("masked_adamw", unlabelled.masked_pixels, "adamw", 32, 3000, 0.01),
    Workload("masked_momentum", unlabelled.masked_pixels, "momentum", 64, 1000),
    Workload("vae_momentum", unlabelled.vae, "momentum", 32, 900, 1e-4),
    Workload("teacher_adamw", synthetic.teacher, "adamw", 2000, 500, 0.01),
    Workload("ratings_momentum", synthetic.ratings, "momentum", 64, 5000, 1e-4),
    Workload("transformer_sgd", _thin_transformer, "sgd", 8, 1500),
    Workload("fashion_to_mnist_adamw", _to_mnist, "adamw", 32, 1500, 0.01),
    Workload("slid_mnist", _slid, "momentum", 16, 2000),
    Workload("dimmed_mnist", _dimmed, "adamw", 64, 180),
    Workload("overfit_mnist", partial(_mnist, hidden=(160, 80)), "momentum", 64, 6000),
    Workload("overfit_mnist_adamw", partial(_mnist, hidden=(160, 80)), "adamw", 64, 5000, 0.01),
    Workload("cifar_batch_norm", _cifar_batch_norm, "momentum", 64, 2000, 1e-3),
    Workload("fashion_batch_norm", _fashion_batch_norm, "adamw", 32, 700, 0.05),
    Workload("gated_momentum", image.gated_mlp, "momentum", 32, 2000, 5e-4),
    Workload("gated_short", image.gated_mlp, "adamw", 128, 160, 0.01),
    Workload("experts_sgd", image.experts, "sgd", 4, 25_000, 1e-5),
    Workload("fashion_resnet_adamw", _fashion_resnet, "adamw", 16, 250, 0.05),
    Workload("triangles_momentum", synthetic.triangles, "momentum", 32, 1500),
    Workload("waiting_sgd", synthetic.waiting_times, "sgd", 32, 5000),
    Workload("counts_long", synthetic.counts, "adamw", 4, 60_000, 0.01),
    Workload("surface_momentum", synthetic.surface, "momentum", 1024, 700, 1e-4),
    Workload("flow_matching_adamw", synthetic.flow_matching, "adamw", 128, 1500),
    Workload("masked_sgd", unlabelled.masked_pixels, "sgd", 32, 2500),
    Workload("inpainting_100_steps", unlabelled.inpainting, "adamw", 256, 100),
    Workload("character_convnet_momentum", text.character_convnet, "momentum", 16, 600, 1e-4),
    Workload("words_momentum", text.word_embeddings, "momentum", 64, 1200),
    Workload("transformer_small", _small_transformer, "adamw", 16, 600, 0.1),
    Workload("dimmed_mnist_sgd", _dimmed, "sgd", 32, 1200),
    Workload("slid_mnist_adamw", _slid, "adamw", 32, 500, 0.01),
    Workload("triplets_adamw", unlabelled.triplets, "adamw", 64, 2000, 0.01),
    Workload("triplets_momentum", unlabelled.triplets, "momentum", 32, 1000, 1e-4),
    Workload("outlines_adamw", unlabelled.outlines, "adamw", 16, 800, 0.01),
    Workload("outlines_sgd", unlabelled.outlines, "sgd", 8, 1500),
    Workload("preferences_adamw", synthetic.preferences, "adamw", 4, 100_000, 0.1),
    Workload("preferences_momentum", synthetic.preferences, "momentum", 64, 2000),
    Workload("tags_adamw", synthetic.tags, "adamw", 256, 100),
    Workload("tags_sgd", synthetic.tags, "sgd", 16, 6000, 1e-5),
    Workload("overfit_fashion", partial(_fashion, hidden=(160, 80)), "adamw", 64, 8000, 0.01),
    Workload("transformer_deep", _deep_transformer, "adamw", 16, 1000, 0.1),
    Workload("vae_sgd", unlabelled.vae, "sgd", 64, 800),
    Workload("inverted_momentum", _inverted, "momentum", 64, 200),
    Workload("backwards_sgd", text.backwards, "sgd", 4, 200),
    Workload("heavy_tails_adamw", synthetic.heavy_tails, "adamw", 16, 3000, 0.01),
    Workload("upside_down_sgd", _upside_down, "sgd", 16, 400, 1e-4),
    Workload("fashion_momentum", partial(_fashion, hidden=(96, 48)), "momentum", 64, 3000, 1e-4),
    Workload("lstm_short", text.lstm, "adamw", 128, 200, 0.1),
    Workload("paper_mlp_sgd", _paper_mlp, "sgd", 64, 400, 1e-4),
    Workload("counts_batch_256", synthetic.counts, "sgd", 256, 3000, 1e-4),
    Workload("cifar_linear_momentum", partial(image.cifar_mlp, hidden=()), "momentum", 16, 6000),
    Workload("transformer_batch_4", _narrow_transformer, "sgd", 4, 1500, 1e-4),
    Workload("cifar_resnet_shifted_sgd", _shifted_cifar_resnet, "sgd", 16, 400, 1e-4),
    Workload("convnet_sgd", image.convnet, "sgd", 32, 400),
    Workload("pendulum_batch_16", synthetic.pendulum, "adamw", 16, 6000, 0.01),
    Workload("lowered_momentum", _lowered, "momentum", 32, 200),
    Workload("cifar_mlp_sgd", partial(image.cifar_mlp, hidden=(96, 48)), "sgd", 128, 1500),
    Workload("digits_adamw", image.digits, "adamw", 997, 400, 0.01),
    Workload("coordinate_momentum", unlabelled.coordinate_network, "momentum", 4608, 400, 1e-4),
    Workload("bright_adamw", _bright, "adamw", 16, 400, 0.01),
    Workload("quantiles_400_steps", synthetic.quantiles, "adamw", 256, 400, 0.1),
    Workload("mixture_density_128x200", synthetic.mixture_density, "adamw", 128, 200, 0.01),
    Workload("heavy_tails_256x100", synthetic.heavy_tails, "adamw", 256, 100, 0.1),
    Workload("paper_mlp_8x400", _paper_mlp, "adamw", 8, 400, 0.1),
    Workload("offset_regression_8x3000", _offset_regression, "sgd", 8, 3000),
    Workload("raw_regression_8x6000", _raw_regression, "adamw", 8, 6000),
]

# The rule was not tuned on these problems, at any settings. The next rule needs others in place of
# error_bars, few_features and rare_classes, on which candidates for it have been run.
_UNTUNED = [
    Workload("error_bars", synthetic.error_bars, "sgd", 4, 100_000),
    Workload("few_features", synthetic.few_features, "sgd", 16, 8000),
    Workload("vote_counting", synthetic.vote_counting, "adamw", 32, 800),
    Workload("rotations", unlabelled.rotations, "adamw", 32, 1500),
    Workload("rare_classes", image.rare_classes, "sgd", 8, 5000),
]


def draw_workloads(seed: int) -> list[Workload]:
    """Returns half as many workloads as DESIGN has, with random settings."""
    rng, untuned = random.Random(seed), 3 * _UNTUNED
    return redraw(untuned + rng.sample(DESIGN, (len(DESIGN) + 1) // 2 - len(untuned)), rng)


# A third of the small workloads, not for choosing constants on. Their results have been seen, so a
# blind test of a new rule takes another seed: docs/regret.md lists the used ones.
SET_ASIDE = draw_workloads(0)

# These download their weights, and run only when named. Candidate rules were checked on them.
PRETRAINED = [
    Workload("minilm", _minilm, "adamw", 8, 150, 0.01, first_rung=-7),
    Workload("minilm_lora", _minilm_lora, "adamw", 8, 200, 0.01, first_rung=-5),
    Workload("t5_small", _t5_small, "adamw", 8, 150, 0.01, first_rung=-5),
    Workload("roberta_base", _roberta, "adamw", 8, 150, 0.01, first_rung=-9),
    Workload("distilgpt2", _distilgpt2, "adamw", 4, 100, 0.01, first_rung=-7),
    Workload("imagenet_resnet18", _imagenet_resnet, "momentum", 32, 150),
]

# The same, but set aside: no candidate rule was run on them.
PRETRAINED_SET_ASIDE = [
    Workload("bert_base", _bert, "adamw", 8, 100, 0.01, first_rung=-8),
    Workload("minilm_l12", _minilm_l12, "adamw", 8, 250, 0.01, first_rung=-8),
]

# Millions of parameters from scratch, in runs that a CPU can afford. They run only when named,
# and no candidate rule was run on them.
MEDIUM = [
    Workload("mlp_6m_100_steps", _mlp_6m, "adamw", 64, 100, 0.01, first_rung=-6),
    Workload("mlp_6m_adamw", _mlp_6m, "adamw", 32, 600, 0.01, first_rung=-7),
    Workload("mlp_6m_momentum", _mlp_6m, "momentum", 64, 300, first_rung=-3),
    Workload("mlp_57m_adamw", _mlp_57m, "adamw", 32, 100, 0.01, first_rung=-7),
    Workload("resnet18_adamw", _resnet18, "adamw", 32, 120, 0.01, first_rung=-6),
    Workload("resnet18_momentum", _resnet18, "momentum", 32, 200, 5e-4, first_rung=-4),
    Workload("transformer_3m", _transformer_3m, "adamw", 8, 400, 0.1, first_rung=-6),
    Workload("mlp_15m_adamw", _mlp_15m, "adamw", 64, 100, 0.1, first_rung=-7),
    Workload("resnet18_fashion", _fashion_resnet18, "adamw", 16, 300, first_rung=-6),
    Workload("transformer_6m_sgd", _transformer_6m, "sgd", 8, 200, first_rung=-2),
]

# Too large for a CPU, and run only when named.
LARGE = [
    Workload("resnet18", _large_resnet, "momentum", 256, 4000, 5e-4),
    Workload("transformer_10m", _large_transformer, "adamw", 32, 1000, 0.1, first_rung=-6),
]

SUITES = {
    "Set-aside workloads": SET_ASIDE,
    "Design workloads": DESIGN,
    "Set-aside medium models": MEDIUM,
    "Set-aside pretrained models": PRETRAINED_SET_ASIDE,
    "Design pretrained models": PRETRAINED,
    "Large workloads": LARGE,
}
