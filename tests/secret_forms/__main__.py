"""Print how well masking does on the generated forms."""

from hermes.portal.text.mask import mask
from tests.secret_forms import changed_library_lines, failures, forms

for held_out, half in enumerate(("tuned on", "held out")):
    for name, fault in (("pasted", "leak"), ("harmless", "are changed")):
        failed, tried = failures(mask, name, held_out)
        print(
            f"{half}, {len(forms(name, held_out))} {name} forms: {len(failed) / tried:.1%} {fault}"
        )
changed, total = changed_library_lines(mask)
print(f"standard library: {len(changed)} of {total:,} lines are changed")
