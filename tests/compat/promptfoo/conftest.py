import pytest
import yaml

from evalrun import config
from evalrun.compat.promptfoo.project import import_promptfoo
from evalrun.core.plan import Selection


class Written:
    def __init__(self, imported):
        self.path = next(iter(imported.files))
        self.text = "\n".join(imported.files.values())
        self.data = yaml.safe_load(imported.files[self.path])
        self.todos = [(f.place.line, f.message) for f in imported.findings if f.todo]
        self.notes = [f.message for f in imported.findings if not f.todo]
        self.plan = config.load(self.path, Selection(), calling=False)

    @property
    def suite(self):
        return next(iter(self.data["suites"].values()))

    @property
    def target(self):
        return next(iter(self.data["targets"].values()))


@pytest.fixture
def imported(project):
    """Imports a config, as YAML text or as data over a small project, and loads the result."""

    def run(text=None, **keys):
        small = {
            "prompts": ["{{q}}"],
            "providers": ["echo"],
            "tests": [{"vars": {"q": "a"}, "assert": [{"type": "contains", "value": "a"}]}],
        }
        path = project.write("promptfooconfig.yaml", text or {**small, **keys})
        return Written(import_promptfoo(path, project.folder / "evalfile.yaml", force=True))

    return run
