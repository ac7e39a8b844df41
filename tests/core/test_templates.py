import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalrun.core import jinja
from evalrun.core.errors import TemplateError
from evalrun.core.templates import names_in, render, render_data


@pytest.mark.parametrize("template", ["{{ x }}", "{{ x | string }}", "{{ vars['x'] }}"])
@pytest.mark.parametrize("value", ["{{ 2+2 }}", "{% if", "{#", 'a "b"\\\n', "雪"])
def test_values_are_never_rendered(template, value):
    assert render(template, {"x": value}) == value


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ('{"k": 1}\n---\n', '{"k": 1}\n---\n'),
        ("{% raw %}{{ x }}{% endraw %}", "{{ x }}"),
        ("{{ row }}", '{"items": ["é", true, null]}'),
        ("{{ row.items }}", '["é", true, null]'),
        ("{{ [row, 1] | join('; ') }}", '{"items": ["é", true, null]}; 1'),
        ("{{ [row, row] | join(attribute='items.0') }}", "éé"),
        ("{{ 'A: ' ~ row.items ~ 1 }}", 'A: ["é", true, null]1'),
        ("{{ row.items | string }}", '["é", true, null]'),
        ("{{ row | tojson(compact=true) }}", '{"items":["é",true,null]}'),
    ],
)
def test_data_is_shown_as_json_and_other_text_as_written(template, expected):
    assert render(template, {"row": {"items": ["é", True, None]}}) == expected


@pytest.mark.parametrize("template", ["{{ town }}", "{{ [town] }}", "{{ vars.town }}"])
def test_an_undefined_name_is_an_error_that_names_it(template):
    with pytest.raises(TemplateError) as raised:
        render(template, {})
    assert raised.value.undefined == "town"


@pytest.mark.parametrize(
    "template",
    [
        "{{ ''.__class__.__mro__ }}",
        "{{ 'x' * 10**9 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{% for a in range(99999) %}{{ 'x' * 99999 }}{% endfor %}",
        "{{ 1 / 0 }}",
        "{{ x.pop() }}",
        "{% if",
    ],
)
def test_a_template_cannot_reach_out_or_run_away(template):
    with pytest.raises(TemplateError):
        render(template, {"x": [1]})


@pytest.mark.parametrize(
    ("template", "names"),
    [
        ("{{ a }} {{b}}", {"a", "b"}),
        ("{{ vars['two words'].x }} {{ a | upper }}", {"two words", "a"}),
        ("{{ vars[key] }}", {"vars", "key"}),
        ("{% for v in vars.values() %}{{ v }}{% endfor %}", {"vars"}),
    ],
)
def test_names_in_a_template(template, names):
    assert names_in(template) == names


def test_a_lone_expression_can_keep_its_type():
    data = {"n": "{{ n }}", "more": ["{{ n + 1 }}", "{{ n }}{{ n }}"]}
    assert render_data(data, {"n": 1}, keep_types=True) == {"n": 1, "more": [2, "11"]}


@given(st.lists(st.sampled_from(["{{ a }}", "{{b}}", "{", "}", "}}", "%", " ", "\n", "x", "#"])))
def test_the_shortcut_for_plain_templates_agrees_with_jinja(pieces):
    def outcome(function):
        try:
            return function()
        except TemplateError:
            return TemplateError

    source, variables = "".join(pieces), {"a": "A", "b": [1]}
    by_jinja = outcome(lambda: jinja.renderer(source)(variables))
    assert outcome(lambda: render(source, variables)) == by_jinja
