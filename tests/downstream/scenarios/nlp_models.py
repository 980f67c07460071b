"""GluonNLP's models. Dropout is off wherever numbers are compared, since our random streams are not MXNet's."""

import gluonnlp as nlp
import numpy as np
from gluonnlp.model.transformer import get_transformer_encoder_decoder
from gluonnlp.model.translation import NMTModel

import mxnet as mx
from downstream.harness import IS_REAL_MXNET, draw_weights, exported_and_imported, scenario, train_steps
from mxnet import gluon, nd

VOCAB = nlp.Vocab(nlp.data.count_tokens(list("abcdefghijklmnopqrstuvwxyz")))
WORDS = len(VOCAB)
NEVER = 1e-9  # a dropout rate that builds all the machinery, and drops nothing


def tokens(*shape):
    return nd.array(np.random.randint(4, WORDS, shape))


def prepare(block, hybridize, *inputs):
    """Initialize, finish the deferred shapes with one call, and draw the weights."""
    block.initialize()
    block.hybridize(hybridize, static_alloc=True)
    with mx.autograd.train_mode():  # MXNet cannot train a Conv1D whose weights it has packed for inference
        block(*inputs)
    draw_weights(block)


@scenario(hybridize=[False, True])
def bert(hybridize):
    sizes = {"num_layers": 2, "units": 32, "embed_size": 32, "hidden_size": 64, "num_heads": 4, "dropout": 0.0}
    model, _ = nlp.model.get_model("bert_12_768_12", vocab=VOCAB, pretrained=False, hparam_allow_override=True, **sizes)
    inputs = tokens(3, 10), tokens(3, 10) % 2, nd.array([10, 7, 4]), nd.array([[1, 8], [0, 5], [2, 3]])
    masked_words, is_next = tokens(3, 2), nd.array([0, 1, 1])
    prepare(model, hybridize, *inputs)
    results = {"outputs": model(*inputs)}

    parameters = model.collect_params()
    model.collect_params(".*beta|.*gamma|.*bias").setattr("wd_mult", 0.0)
    trainer = gluon.Trainer(parameters, "bertadam", {"learning_rate": 2e-3, "wd": 0.1}, update_on_kvstore=False)
    cross_entropy, results["losses"], results["norms"] = gluon.loss.SoftmaxCELoss(), [], []
    for _ in range(3):
        with mx.autograd.record():
            _, _, next_scores, word_scores = model(*inputs)
            loss = cross_entropy(next_scores, is_next).mean() + cross_entropy(word_scores, masked_words).mean()
        loss.backward()
        trainer.allreduce_grads()
        results["norms"].append(nlp.utils.clip_grad_global_norm(parameters.values(), 1.0))
        trainer.update(1)
        results["losses"].append(loss.asscalar())
    results["trained"] = model(*inputs)
    if hybridize:
        results["imported"] = exported_and_imported(model, *inputs)
    return results


@scenario(hybridize=[False, True])
def roberta_classifier(hybridize):
    encoder = nlp.model.BERTEncoder(num_layers=1, units=16, hidden_size=32, num_heads=2)
    model = nlp.model.RoBERTaClassifier(nlp.model.RoBERTaModel(encoder, WORDS, 16, 16, use_decoder=False), 3)
    inputs, labels = (tokens(4, 6), nd.array([6, 2, 5, 3])), nd.array([0, 2, 1, 2])
    prepare(model, hybridize, *inputs)
    trainer = gluon.Trainer(model.collect_params(), "lamb", {"learning_rate": 0.01})
    losses = train_steps(trainer, lambda: gluon.loss.SoftmaxCELoss()(model(*inputs), labels))
    return {"losses": losses, "scores": model(*inputs)}


def beam_search(model, source, lengths):
    def step(word, states):
        scores, states, _ = model.decode_step(word, states)
        return nd.log_softmax(scores), states

    encoded, _ = model.encode(source, valid_length=lengths)
    scorer = nlp.model.BeamSearchScorer(alpha=0.6, K=5)
    sampler = nlp.model.BeamSearchSampler(3, step, VOCAB[VOCAB.eos_token], scorer, max_length=6)
    first = nd.full(len(source), VOCAB[VOCAB.bos_token])
    return sampler(first, model.decoder.init_state_from_encoder(encoded, lengths))


@scenario(hybridize=[False, True])
def transformer(hybridize):
    parts = get_transformer_encoder_decoder(num_layers=2, num_heads=2, units=16, hidden_size=32)
    model = NMTModel(VOCAB, VOCAB, *parts, embed_size=16, share_embed=True, tie_weights=True, prefix="transformer_")
    source, target, source_lengths, target_lengths = (
        tokens(3, 7),
        tokens(3, 6),
        nd.array([7, 5, 2]),
        nd.array([5, 3, 4]),
    )
    target[:, 2] = VOCAB[VOCAB.eos_token]  # so that some beams end early
    inputs = source, target[:, :-1], source_lengths, target_lengths
    prepare(model, hybridize, *inputs)
    results = {"scores": model(*inputs)[0]}

    smooth, loss = nlp.loss.LabelSmoothing(epsilon=0.1, units=WORDS), nlp.loss.MaskedSoftmaxCELoss(sparse_label=False)
    for block in (smooth, loss):
        block.hybridize(hybridize)
    trainer = gluon.Trainer(model.collect_params(), "adam", {"learning_rate": 0.01, "beta2": 0.98, "epsilon": 1e-6})
    results["losses"] = train_steps(trainer, lambda: loss(model(*inputs)[0], smooth(target[:, 1:]), target_lengths))
    results["beams"] = beam_search(model, source, source_lengths)
    if hybridize:  # the whole model is a plain Block, so its encoder is what can be exported
        embedded = model.src_embed(source)
        model.encoder.export("encoder")
        imported = gluon.SymbolBlock.imports("encoder-symbol.json", ["data0", "data1"], "encoder-0000.params")
        results["imported"] = imported(embedded, source_lengths)
    return results


def awd_lstm_pair(rate):
    """The model for training, and the one for evaluation that shares its parameters."""
    settings = ("lstm", WORDS, 12, 20, 3, True, *[rate] * 5)
    model = nlp.model.train.AWDRNN(*settings)
    return model, nlp.model.AWDRNN(*settings, params=model.collect_params())


@scenario(hybridize=[False, True])
def awd_lstm(hybridize):
    model, evaluated = awd_lstm_pair(NEVER)
    text = tokens(7, 3)
    states = model.begin_state(batch_size=3, func=nd.zeros)
    prepare(model, hybridize, text[:-1], states)
    evaluated.hybridize(hybridize)
    results = {"outputs": model(text[:-1], states)}
    penalty, jumpiness = nlp.loss.ActivationRegularizationLoss(2), nlp.loss.TemporalActivationRegularizationLoss(1)

    def loss_of():
        scores, last, raw, dropped = model(text[:-1], states)
        states[:] = [[state.detach() for state in layer] for layer in last]
        loss = gluon.loss.SoftmaxCELoss()(scores.reshape(-3, -1), text[1:].reshape(-1))
        return loss.mean() + penalty(*dropped) + jumpiness(*raw)

    trainer = gluon.Trainer(model.collect_params(), "sgd", {"learning_rate": 2, "wd": 1e-4})
    results["losses"] = train_steps(trainer, loss_of)
    results["evaluated"] = evaluated(text, states)
    if hybridize:
        evaluated.export("awd")
        flat = [text, *(state for layer in states for state in layer)]
        names = [f"data{index}" for index in range(len(flat))]
        results["imported"] = gluon.SymbolBlock.imports("awd-symbol.json", names, "awd-0000.params")(*flat)
    return results


@scenario(hybridize=[False, True])
def weight_drop(hybridize):
    """Each step drops another half of the recurrent weights, which get no gradient."""
    model, _ = awd_lstm_pair(0.0)
    nlp.model.apply_weight_drop(model.encoder, ".*h2h_weight", 0.5)
    inputs = tokens(5, 3), model.begin_state(batch_size=3, func=nd.zeros)
    prepare(model, hybridize, *inputs)
    [weight] = model.encoder[1].collect_params(".*h2h_weight").values()
    dropped = []
    for _ in range(2):
        with mx.autograd.record():
            scores = model(*inputs)[0]
        scores.backward()
        dropped.append(weight.grad().asnumpy() == 0)
    quarters = [round(4 * mask.mean()) for mask in (*dropped, dropped[0] & dropped[1])]
    return {"quarters dropped": quarters, "predicted": model(*inputs)[0]}


@scenario(hybridize=[False, True])
def elmo(hybridize):
    characters = nlp.vocab.ELMoCharVocab()
    encoder = {"filters": [[1, 4], [3, 8]], "char_embed_size": 4, "num_highway": 1, "conv_layer_activation": "relu"}
    lstm = {"input_size": 8, "hidden_size": 12, "proj_size": 8, "num_layers": 2, "cell_clip": 0.5, "proj_clip": 0.3}
    model = nlp.model.ELMoBiLM("lstmpc", 8, char_vocab_size=262, max_chars_per_token=50, **encoder, **lstm)
    sentences = [["<bos>", "a", "glueball", "<eos>"], ["<bos>", "décays", "<eos>", "<pad>"]]
    words, mask = nd.array([characters[sentence] for sentence in sentences]), nd.array([[1, 1, 1, 1], [1, 1, 1, 0]])
    inputs = words, model.begin_state(nd.zeros, batch_size=2), mask
    prepare(model, False, *inputs)
    model._elmo_char_encoder.hybridize(hybridize)  # the recurrent half reads its input's shape
    trainer = gluon.Trainer(model.collect_params(), "sgd", {"learning_rate": 0.02})
    return {"losses": train_steps(trainer, lambda: model(*inputs)[0][-1].square()), "outputs": model(*inputs)}


class NextWord(gluon.HybridBlock):
    """One step of a language model, as the samplers want it."""

    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.embed, self.cell = gluon.nn.Embedding(8, 6), gluon.rnn.LSTMCell(10, input_size=6)
            self.scores = gluon.nn.Dense(8, in_units=10)

    def state_info(self, batch_size=0):
        return self.cell.state_info(batch_size)

    def hybrid_forward(self, F, word, states):
        output, states = self.cell(self.embed(word), states)
        return F.log_softmax(8 * self.scores(output)), states


@scenario(hybridize=[False, True])
def samplers(hybridize):
    decoder = NextWord()
    inputs = nd.array([1, 5]), decoder.cell.begin_state(2)
    prepare(decoder, False, *inputs)
    in_graph = nlp.model.HybridBeamSearchSampler(2, 3, decoder, eos_id=2, max_length=6, vocab_size=8)
    in_graph.hybridize(hybridize and not IS_REAL_MXNET)  # which fails to infer the dtypes of that graph
    greedy = nlp.model.SequenceSampler(2, decoder, eos_id=2, max_length=6, top_k=1)
    return {"in graph": in_graph(*inputs), "greedy": greedy(*inputs)[::2]}  # its scores are all log(1)


@scenario(hybridize=[False, True])
def cache_language_model(hybridize):
    language_model = nlp.model.StandardRNN("gru", WORDS, 8, 8, 2, dropout=0.0, tie_weights=True)
    text = tokens(5, 1)
    prepare(language_model, hybridize, text, language_model.begin_state(batch_size=1, func=nd.zeros))
    cell = nlp.model.train.CacheCell(language_model, WORDS, window=2, theta=0.6, lambdas=0.2)
    return {"outputs": cell(text[:-1], text[1:], None, None, cell.begin_state(batch_size=1, func=nd.zeros))}


@mx.init.register
class Drawn(mx.init.Initializer):
    def __call__(self, name, array):
        array[:] = np.random.RandomState(len(name)).uniform(-0.5, 0.5, array.shape)


@scenario(sparse_weight=[False, True])
def sampled_softmax_language_model(sparse_weight):
    model = nlp.model.train.BigRNN(WORDS, 6, 10, 1, 6, num_sampled=5, sparse_weight=sparse_weight)
    model.initialize(Drawn())
    trainer = gluon.Trainer(model.collect_params(), "adagrad", {"learning_rate": 0.1, "eps": 1.0})
    model.hybridize(static_alloc=True)
    text, states = tokens(5, 2), model.begin_state(batch_size=2, func=nd.zeros)
    sampled = nd.array([4, 9, 11, 20, 21]), nd.full(5, 0.3), nd.full((4, 2), 0.2)

    def loss_of():
        scores, _, labels = model(text[:-1], text[1:], states, sampled)
        return gluon.loss.SoftmaxCELoss()(scores.reshape(-3, -1), labels.reshape(-1))

    return {"losses": train_steps(trainer, loss_of)}


@scenario(workers=[0, 2])
def text_pipeline(workers):
    words = nlp.data.whitespace_splitter("the strong force binds gluons to each other as it binds quarks")
    sentences = [list(word) for word in words]
    dataset = gluon.data.SimpleDataset([(VOCAB[letters], len(letters)) for letters in sentences])
    batchify = nlp.data.batchify.Tuple(nlp.data.batchify.Pad(pad_val=1, ret_length=True), nlp.data.batchify.Stack())
    lengths = [length for _, length in dataset]
    buckets, shards = (nlp.data.FixedBucketSampler(lengths, 2, num_buckets=2, num_shards=count) for count in (0, 2))
    options = {"batchify_fn": batchify, "num_workers": workers}
    embedding = nlp.embedding.TokenEmbedding(idx_to_token=["<unk>", "a", "b"], idx_to_vec=tokens(3, 4))
    embedding["b"] = nd.arange(4)
    vocab = nlp.Vocab.from_json(VOCAB.to_json())
    vocab.set_embedding(embedding)
    return {
        "batches": list(gluon.data.DataLoader(dataset, batch_sampler=buckets, **options)),
        "shards": list(nlp.data.ShardedDataLoader(dataset, batch_sampler=shards, **options)),
        "windows": list(nlp.data.batchify.CorpusBPTTBatchify(VOCAB, 4, 3)(sum(sentences, []))),
        "vectors": vocab.embedding["a", "b", "?"],
    }
