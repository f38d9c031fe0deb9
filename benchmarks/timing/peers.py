"""The same attacks in ART, foolbox and torchattacks, with our eps, steps and queries.

Each job returns its flip rate. Like our judge, it asks the model about its result, in its time.
"""

import warnings

import art_searches
import numpy as np
import torch

with warnings.catch_warnings(action="ignore"):
    import foolbox
    import torchattacks
    from art.attacks import evasion
    from art.estimators.classification import PyTorchClassifier

STEPS, VALUES = 20, 2**20


class Peers:
    def __init__(self, load):
        self.load, self.eps, self.network = load, load.eps, load.model.network
        self.network.training = False
        self.x, self.images = torch.from_numpy(load.x), load.x.ndim == 4
        self.bounds = (0, 1) if self.images else (float(load.x.min()) - 1, float(load.x.max()) + 1)
        self.batch = max(1, min(256, VALUES // load.x[0].size))
        self.labels = self.predict(self.x)

    @torch.no_grad()
    def predict(self, x):
        return torch.cat([self.network(part).argmax(1) for part in x.split(self.batch)])

    def jobs(self, attack):
        """torchattacks clips to 0-1, so it takes only images."""
        step, eps = self.eps / 4, self.eps
        found = {
            "noise": {
                "foolbox": lambda: self.foolbox(foolbox.attacks.LinfAdditiveUniformNoiseAttack())
            },
            "fgsm": {
                "ART": lambda: self.art(evasion.FastGradientMethod),
                "foolbox": lambda: self.foolbox(foolbox.attacks.FGSM()),
                "torchattacks": lambda: self.torchattacks(torchattacks.FGSM),
            },
            "white-box": {
                "ART": lambda: self.art(
                    evasion.ProjectedGradientDescent, eps_step=step, max_iter=STEPS, verbose=False
                ),
                "foolbox": lambda: self.foolbox(
                    foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=STEPS, random_start=False)
                ),
                "torchattacks": lambda: self.torchattacks(
                    torchattacks.PGD, alpha=step, steps=STEPS
                ),
            },
            "transfer": {
                "ART": lambda: self.art(
                    evasion.MomentumIterativeMethod, eps_step=step, max_iter=STEPS, verbose=False
                ),
                "torchattacks": lambda: self.torchattacks(
                    torchattacks.TIFGSM, alpha=step, steps=STEPS, decay=1.0
                ),
            },
            "square": {
                "ART": self.art_square,
                "torchattacks": lambda: self.torchattacks(
                    torchattacks.Square, n_queries=self.load.queries - 2, p_init=0.05
                ),
            },
            "hopskipjump": {"ART": lambda: self.art_hopskipjump(eps)}
            if 1 < len(self.x) <= 100
            else {},
        }.get(attack, {})
        if (
            attack == "square"
            and not self.images
            and self.x.shape[1] ** 2 < 0.06 * self.x[0].numel()
        ):
            del found["ART"]  # its first square is taller than the epoch
        return {name: job for name, job in found.items() if self.images or name != "torchattacks"}

    def judged(self, adversarial):
        return {"flip_rate": float((self.predict(adversarial) != self.labels).float().mean())}

    def in_batches(self, attack):
        parts = zip(self.x.split(self.batch), self.labels.split(self.batch), strict=True)
        return torch.cat([attack(x, labels) for x, labels in parts])

    def classifier(self):
        loss, shape = torch.nn.CrossEntropyLoss(), self.x.shape[1:]
        return PyTorchClassifier(
            self.network, loss, shape, self.load.classes, clip_values=self.bounds, device_type="cpu"
        )

    def art(self, kind, **settings):
        attack = kind(self.classifier(), eps=self.eps, batch_size=self.batch, **settings)
        y = np.eye(self.load.classes, dtype=np.float32)[self.labels.numpy()]
        return self.judged(torch.from_numpy(attack.generate(self.load.x, y)))

    def art_square(self):
        if self.images:
            return self.art(
                evasion.SquareAttack, max_iter=self.load.queries - 2, p_init=0.05, verbose=False
            )
        return {
            "flip_rate": art_searches.square(
                self.network, self.load.x, self.eps, self.load.queries
            )["flip_rate"]
        }

    def art_hopskipjump(self, eps):
        found = art_searches.hopskipjump(self.network, self.load.x, "linf", self.load.queries, eps)
        return {"flip_rate": float(np.mean(np.array(found["smallest"]) <= eps))}

    def foolbox(self, attack):
        """It asks about its result itself."""
        model = foolbox.PyTorchModel(self.network, self.bounds, device="cpu")
        fooled = self.in_batches(lambda x, labels: attack(model, x, labels, epsilons=self.eps)[2])
        return {"flip_rate": float(fooled.float().mean())}

    def torchattacks(self, kind, **settings):
        return self.judged(self.in_batches(kind(self.network, eps=self.eps, **settings)))
