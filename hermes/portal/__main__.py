"""`python -m hermes.portal`."""

from hermes.portal.cli import main

raise SystemExit(main())
