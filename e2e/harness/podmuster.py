"""The shared webhook and controller, which a test may stop, kill, freeze, multiply or start with other flags."""

import json
import signal

from prometheus_client.parser import text_string_to_metric_families

from e2e.harness.balancer import Balancer
from e2e.harness.polling import eventually
from podmuster.sandbox import install
from podmuster.sandbox.local import Installation


class Component:
    """One webhook or controller, through all its restarts. `part` is the present one, with its ports and process."""

    def __init__(self, start):
        self._start = start
        self.part = None
        self.flags = ()
        self.frozen = False
        self.expected = False  # whether it ought to be running

    @property
    def running(self):
        return self.part is not None and self.part.process.running

    @property
    def pid(self):
        return self.part.process.pid

    def start(self, *flags, wait=True):
        assert not self.running
        self.part, self.flags, self.frozen, self.expected = self._start(flags), flags, False, True
        if wait:
            self.wait()

    def wait(self):
        self.part.wait_until_ready()

    def restart(self, *flags):
        self.stop()
        self.start(*flags)

    def stop(self):
        """SIGTERM."""
        self.expected = False
        if self.part:
            self.part.process.stop()

    def kill(self):
        self.expected = False
        if self.part:
            self.part.process.kill()

    def freeze(self):
        self.frozen = True
        self.part.process.signal_group(signal.SIGSTOP)

    def thaw(self):
        self.frozen = False
        self.part.process.signal_group(signal.SIGCONT)

    def logs(self):
        """The JSON lines that the present process has logged."""
        return [json.loads(line) for line in self.part.process.log.read_text().split("\n")[:-1] if line[:1] == "{"]

    def metric(self, name, **labels):
        """The sum of the samples of this name that have these labels."""
        samples = [s for family in text_string_to_metric_families(self.part.metrics()) for s in family.samples]
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class Controller(Component):
    def __init__(self, podmuster):
        super().__init__(podmuster.installation.start_controller)
        self._podmuster = podmuster

    def start(self, *flags, wait=True, keep_lease=False):
        """Alone, it leads when this returns: a dead leader's Lease is deleted, or with keep_lease waited out."""
        self._alone = not any(each.running for each in self._podmuster.controllers)
        if self._alone and not keep_lease:
            self._podmuster.installation.forget_leader()
        super().start(*flags, wait=wait)

    def wait(self):
        super().wait()
        if self._alone:
            self.part.wait_until_leading()

    def leading(self):
        return self.part.leading()


class Podmuster:
    def __init__(self, plane):
        self._plane = plane
        self.installation = Installation(plane.supervisor, plane.client, [f"--kubeconfig={plane.kubeconfig}"])
        self.installation.install()
        self.webhook = Component(self.installation.start_webhook)
        self.controller = Controller(self)
        self.webhooks = [self.webhook]
        self.controllers = [self.controller]
        self.balancer = None
        self._registered = False

    def add_webhook(self, *flags):
        """A further webhook process. The API server's connections then go to each in turn."""
        port = self._plane.supervisor.free_port()
        self.webhooks.append(webhook := Component(lambda flags: self.installation.start_webhook(flags, port)))
        webhook.start(*flags)
        if self.balancer:
            self.balancer.ports.append(port)
        else:
            self.balancer = Balancer([self.installation.port, port])
            self._registered = False
            self.installation.register(self.balancer.port)
            eventually(lambda: install.wait_until_pods_are_gated(self._plane.client) or self.balancer.connections)
        return webhook

    def add_controller(self, *flags):
        """A standby."""
        self.controllers.append(controller := Controller(self))
        controller.start(*flags)
        return controller

    def crashes(self):
        """Processes that ended though the test did not end them."""
        return [each.part.process for each in self.webhooks + self.controllers if each.expected and not each.running]

    def restore(self, with_controller=True):
        """Back to one webhook and one leading controller, with default flags."""
        if len(self.controllers) > 1 or self.controller.flags or self.controller.frozen or not with_controller:
            for controller in self.controllers:
                controller.kill()
        for webhook in self.webhooks:
            if webhook is not self.webhook or webhook.flags or webhook.frozen:
                webhook.kill()
        del self.webhooks[1:], self.controllers[1:]
        self.close()
        wanted = [self.webhook, self.controller] if with_controller else [self.webhook]
        for each in wanted:
            if not each.running:
                each.kill()  # Its workers may have outlived it.
                each.start(wait=False)
        for each in wanted:
            each.wait()
        if not self._registered:
            self.installation.register()
            install.wait_until_pods_are_gated(self._plane.client)
            self._registered = True

    def close(self):
        if self.balancer:
            self.balancer.close()
            self.balancer = None
