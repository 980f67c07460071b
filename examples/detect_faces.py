"""Find the faces in a photo with MTCNN's three checkpoints, and draw their boxes.

A small network proposes windows at every scale. Two larger ones each reject some and tighten the rest, and the last
also marks the eyes, the nose and the corners of the mouth.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

import mxnet as mx

WINDOW, STRIDE = 12, 2  # what one output of the first network sees, in pixels
PYRAMID_STEP = 0.5**0.5  # each level has half the area
THRESHOLDS = 0.6, 0.7, 0.8


class Network:
    """One checkpoint as a function from images to outputs. The Module follows their size and number by itself."""

    def __init__(self, folder, side):
        symbol, weights, statistics = mx.model.load_checkpoint(str(folder / "model"), 0)
        labels = [name for name in symbol.list_arguments() if name.endswith("label")]
        self.side = side
        self.module = mx.mod.Module(symbol, label_names=labels)
        self.module.bind([("data", (1, 3, side, side))], for_training=False)
        self.module.set_params(weights, statistics)

    def __call__(self, images):
        batch = (np.stack(images).transpose(0, 3, 1, 2) - 127.5) / 128
        self.module.forward(mx.io.DataBatch([mx.nd.array(batch)]))
        return [output.asnumpy() for output in self.module.get_outputs()]


def distinct(boxes, scores, most_overlap):
    """The positions of the boxes that no better one overlaps. A box is (left, top, right, bottom)."""
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    kept = []
    for at in np.argsort(-scores):
        sides = np.minimum(boxes[at, 2:], boxes[kept, 2:]) - np.maximum(boxes[at, :2], boxes[kept, :2])
        shared = np.prod(sides.clip(min=0), axis=1)
        if np.all(shared <= most_overlap * np.minimum(areas[at], areas[kept])):
            kept.append(at)
    return kept


def corrected(boxes, shifts):
    """The networks give each edge's shift as a fraction of the box's size."""
    return boxes + shifts * np.tile(boxes[:, 2:] - boxes[:, :2], 2)


def squares_around(boxes):
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    radii = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True).clip(min=2) / 2
    return np.hstack([centres - radii, centres + radii]).round()


def cut_out(photo, square, side):
    """What lies outside the photo is black."""
    left, top, right, bottom = square.astype(int)
    patch = cv2.warpAffine(photo, np.float32([[1, 0, -left], [0, 1, -top]]), (right - left, bottom - top))
    return cv2.resize(patch, (side, side), interpolation=cv2.INTER_AREA)


def propose(network, photo, smallest_face):
    found, scale = [np.empty((0, 4))], WINDOW / smallest_face
    while min(photo.shape[:2]) * scale >= WINDOW:
        shifts, probabilities = network([cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)])
        rows, columns = np.nonzero(probabilities[0, 1] > THRESHOLDS[0])
        corners = STRIDE * np.column_stack([columns, rows])
        boxes = corrected(np.hstack([corners, corners + WINDOW]) / scale, shifts[0, :, rows, columns])
        found.append(boxes[distinct(boxes, probabilities[0, 1, rows, columns], 0.7)])
        scale *= PYRAMID_STEP
    return np.vstack(found)


def examine(network, photo, boxes, threshold):
    """The boxes that the network accepts, tightened; their scores; and their landmarks, if it gives any."""
    squares = squares_around(boxes)
    *landmarks, shifts, probabilities = network([cut_out(photo, square, network.side) for square in squares])
    boxes, scores = corrected(squares, shifts), probabilities[:, 1]
    kept = [at for at in distinct(boxes, scores, 0.7) if scores[at] > threshold]
    # Landmarks come as five x and then five y, in fractions of the square.
    fractions = landmarks[0].reshape(-1, 2, 5).transpose(0, 2, 1) if landmarks else np.empty((len(boxes), 0, 2))
    points = squares[:, None, :2] + fractions * (squares[:, None, 2:] - squares[:, None, :2])
    return boxes[kept], scores[kept], points[kept]


def detect(models, photo, smallest_face):
    """A (box, score, landmarks) for each face."""
    proposer, *examiners = (Network(models / f"mtcnn_det{n}", side) for n, side in ((1, WINDOW), (2, 24), (3, 48)))
    boxes = propose(proposer, photo, smallest_face)
    for network, threshold in zip(examiners, THRESHOLDS[1:]):
        if not len(boxes):
            return []
        boxes, scores, landmarks = examine(network, photo, boxes, threshold)
    return list(zip(boxes, scores, landmarks))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        type=Path,
        help="a folder with mtcnn_det1, mtcnn_det2 and mtcnn_det3, each with model-symbol.json and model-0000.params",
    )
    parser.add_argument("photo", type=Path)
    parser.add_argument("--output", type=Path, default=Path("faces.png"), help="the picture to write (faces.png)")
    parser.add_argument("--smallest-face", type=int, default=40, help="in pixels (40)")
    arguments = parser.parse_args()
    if arguments.smallest_face < WINDOW:
        parser.error(f"--smallest-face must be at least {WINDOW}")
    if not cv2.haveImageWriter(arguments.output.name):
        parser.error(f"{arguments.output} must end in an image format's extension, such as .png")

    try:
        photo = mx.image.imread(str(arguments.photo)).asnumpy()
        faces = detect(arguments.models, photo, arguments.smallest_face)
    except mx.MXNetError as error:
        parser.error(str(error))

    picture = cv2.cvtColor(photo, cv2.COLOR_RGB2BGR)
    for box, score, landmarks in faces:
        left, top, right, bottom = box.round().astype(int).tolist()
        print(f"face from ({left}, {top}) to ({right}, {bottom}), with probability {score:.3f}")
        cv2.rectangle(picture, (left, top), (right, bottom), (0, 255, 0), 2)
        for point in landmarks.round().astype(int).tolist():
            cv2.circle(picture, point, 2, (255, 255, 0), cv2.FILLED)
    arguments.output.write_bytes(cv2.imencode(arguments.output.suffix, picture)[1].tobytes())
    print(f"Faces found: {len(faces)}. The picture is {arguments.output}")


if __name__ == "__main__":
    main()
