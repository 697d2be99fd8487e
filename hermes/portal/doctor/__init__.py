"""Check that a home's files have the expected format. It reports, and never repairs."""

from hermes.portal.doctor.examination import examine
from hermes.portal.doctor.findings import drift_findings
from hermes.portal.doctor.report import Report, report_document, report_text

__all__ = ["Report", "drift_findings", "examine", "report_document", "report_text"]
