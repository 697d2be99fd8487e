"""Draw a page's filters: a form that works without script, and a chip for each one in force."""

from dataclasses import replace
from html import escape

from hermes.portal.model import Picker
from hermes.portal.pages.view import View
from hermes.portal.query import Filter, Query
from hermes.portal.text.aliases import aliased
from hermes.portal.text.controls import printable
from hermes.portal.text.mask import mask


def controls(view: View) -> str:
    menus = {picker.query_key: picker for picker in view.pickers}
    inputs, hidden = [], [("collection", view.query.collection), ("sort", view.query.sort)]
    for each in view.filters:
        values = view.query.all(each.key)
        if each.key in menus:
            inputs.append(_menu(menus[each.key]))
        elif each.control == "box":
            inputs.append(_box(each, view.query))
        else:
            hidden += [(each.key, value) for value in values[:1]]
        hidden += [(each.key, value) for value in values[1:]]
    if days := [each for each in inputs if 'type="date"' in each]:  # they wrap as one
        inputs = [*(each for each in inputs if each not in days), f"<div>{''.join(days)}</div>"]
    form = ""
    if inputs:
        kept = (
            f'<input type="hidden" name="{k}" value="{escape(aliased(v))}">' for k, v in hidden if v
        )
        form = (
            f'<form class="filters" action="{escape(view.path)}" aria-label="Filters"'
            ' autocomplete="off">'
            f'{"".join([*inputs, *kept])}<button class="button">Apply</button></form>'
        )
    return form + _chips(view)


def _menu(picker: Picker) -> str:
    # An option whose value is itself a secret cannot be offered.
    options = "".join(
        f'<option value="{escape(value)}"{" selected" if value == picker.selected else ""}>'
        f"{escape(mask(label))}</option>"
        for value, label in [("", picker.all_label), *picker.options]
        if mask(value) == value
    )
    select = f'<select name="{picker.query_key}">{options}</select>'
    return f"<label><span>{escape(picker.label)}</span>{select}</label>"


def _box(declared: Filter, query: Query) -> str:
    kind = declared.kind if declared.kind in ("number", "date") else "search"
    # The browser checks these before it sends the form, and shows its message beside the field.
    limits = {
        "from": f' min="2000-01-01" max="{query.get("to") or "2100-01-01"}"',
        "to": f' min="{query.get("from") or "2000-01-01"}" max="2100-01-01"',
    }.get(
        declared.key, f' min="1" max="{declared.most}"' if kind == "number" else ' maxlength="1000"'
    )
    value = escape(printable(query.get(declared.key)))
    box = f'<input type="{kind}" name="{declared.key}" value="{value}"{limits}>'
    return f"<label><span>{escape(declared.label)}</span>{box}</label>"


def _chips(view: View) -> str:
    chips = []
    labels = {(p.query_key, value): label for p in view.pickers for value, label in p.options}
    for each in view.filters:
        for value in view.query.all(each.key):
            if each.key == "q" or (each.key == "profile" and (view.tabs or view.record)):
                continue
            rest = tuple(other for other in view.query.all(each.key) if other != value)
            query = replace(view.query, filters={**view.query.filters, each.key: rest})
            href = escape(query.url(view.path, collection=query.collection, sort=query.sort))
            shown = labels.get((each.key, value), value)
            name = f"{escape(each.label)}: {escape(mask(shown))}"
            chips.append(
                f'<a class="chip on" href="{href}" aria-label="Remove {name}">{name} ×</a>'
            )
    return f'<p class="links active">{"".join(chips)}</p>' if chips else ""
