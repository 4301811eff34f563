"""Next-token models for the benchmarks. Each maps (batch, time) tokens to logits."""

import jax
from flax import linen as nn


class Transformer(nn.Module):
    """Pre-norm causal transformer with learned positions."""

    vocabulary: int
    width: int
    layers: int
    heads: int

    @nn.compact
    def __call__(self, tokens: jax.Array, train: bool = False) -> jax.Array:
        positions = self.param(
            "positions", nn.initializers.normal(0.1), (tokens.shape[1], self.width)
        )
        x = nn.Embed(self.vocabulary, self.width)(tokens) + positions
        mask = nn.make_causal_mask(tokens[:1])
        for _ in range(self.layers):
            x += nn.MultiHeadAttention(self.heads)(nn.LayerNorm()(x), mask=mask)
            x += nn.Dense(self.width)(nn.gelu(nn.Dense(4 * self.width)(nn.LayerNorm()(x))))
        return nn.Dense(self.vocabulary)(nn.LayerNorm()(x))


class GRU(nn.Module):
    """One recurrent layer over embeddings."""

    vocabulary: int
    width: int

    @nn.compact
    def __call__(self, tokens: jax.Array, train: bool = False) -> jax.Array:
        x = nn.RNN(nn.GRUCell(self.width))(nn.Embed(self.vocabulary, self.width)(tokens))
        return nn.Dense(self.vocabulary)(x)
