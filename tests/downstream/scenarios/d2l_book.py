"""Models of "Dive into Deep Learning", from the book's own package."""

import numpy as np
from d2l import mxnet as d2l

import mxnet as mx
from downstream.harness import draw_weights, exported_and_imported, scenario, train_steps


@scenario(hybridize=[False, True])
def lenet(hybridize):
    mx.npx.set_np()
    images = mx.np.array(np.random.rand(8, 1, 28, 28), dtype="float32")
    labels = mx.np.array(np.random.randint(10, size=8))
    model = d2l.LeNet(lr=0.1)
    model(images)
    draw_weights(model, gain=3)
    results = {"scores": model(images)}
    if hybridize:  # the book's layers are plain Sequentials, which cannot be exported
        whole = mx.gluon.nn.HybridSequential()
        whole.add(*model.net)
        whole.hybridize()
        results["imported"] = exported_and_imported(whole, images)
    results["losses"] = train_steps(model.configure_optimizers(), lambda: model.loss(model(images), labels))
    results["accuracy"] = model.accuracy(model(images), labels)
    return results


def floats(*shape):
    return mx.np.array(np.random.randn(*shape), dtype="float32")


def tokens(vocabulary, *shape):
    return mx.np.array(np.random.randint(vocabulary, size=shape), dtype="float32")


class AttendingDecoder(d2l.AttentionDecoder):
    """The package leaves this class to the reader."""

    def __init__(self, vocabulary, width):
        super().__init__()
        self.embed = mx.gluon.nn.Embedding(vocabulary, width)
        self.attend = d2l.AdditiveAttention(width, dropout=0)
        self.gru = mx.gluon.rnn.GRU(width, num_layers=2)
        self.score = mx.gluon.nn.Dense(vocabulary, flatten=False)
        self.initialize()

    def init_state(self, encoded, lengths):
        return encoded[0].transpose(1, 0, 2), [encoded[1]], lengths

    def forward(self, words, state):
        memory, hidden, lengths = state
        steps = []
        for position in range(words.shape[1]):
            context = self.attend(hidden[0][-1][:, None], memory, memory, lengths)[:, 0]
            output, hidden = self.gru(mx.np.hstack([self.embed(words[:, position]), context])[None], hidden)
            steps.append(output[0])
        return self.score(mx.np.stack(steps, axis=1)), (memory, hidden, lengths)

    @property
    def attention_weights(self):
        return self.attend.attention_weights


@scenario(hybridize=[False, True])
def seq2seq_with_attention(hybridize):
    mx.npx.set_np()
    batch = tokens(20, 4, 6), tokens(15, 4, 5), mx.np.array([6, 3, 1, 4]), tokens(15, 4, 5)
    model = d2l.Seq2Seq(d2l.Seq2SeqEncoder(20, 8, 16, 2), AttendingDecoder(15, 16), tgt_pad=0, lr=0.01)
    model.hybridize(hybridize)
    model(*batch[:3])
    draw_weights(model, gain=2)
    results = {"scores": model(*batch[:3]), "translation": model.predict_step(batch, d2l.cpu(), 5, True)}
    if hybridize:
        results["imported"] = exported_and_imported(model.decoder.gru, floats(6, 4, 32), [floats(2, 4, 16)])
    results["losses"] = train_steps(model.configure_optimizers(), lambda: model.loss(model(*batch[:3]), batch[3]))
    return results


@scenario(hybridize=[False, True])
def multi_head_attention(hybridize):
    mx.npx.set_np()
    queries, memory, wanted = floats(3, 4, 12), floats(3, 6, 10), floats(3, 4, 16)
    lengths = mx.np.array(np.random.randint(1, 7, (3, 4)))
    attention = d2l.MultiHeadAttention(16, num_heads=4, dropout=0, use_bias=True)
    attention.initialize()
    attention.hybridize(hybridize)
    attention(queries, memory, memory, lengths)
    draw_weights(attention)
    results = {"output": attention(queries, memory, memory, lengths), "weights": attention.attention.attention_weights}
    if hybridize:
        results["imported"] = exported_and_imported(attention.W_o, wanted)
    trainer, loss = mx.gluon.Trainer(attention.collect_params(), "sgd", {"learning_rate": 0.2}), mx.gluon.loss.L2Loss()
    results["losses"] = train_steps(trainer, lambda: loss(attention(queries, memory, memory, lengths), wanted))
    return results
