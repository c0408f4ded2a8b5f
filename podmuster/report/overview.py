"""The jobs and tenants that a user may see, for `queues` and the dashboard."""

from msgspec import Struct

from podmuster.report.jobs import Job, only_own_note, read_visible_jobs, tenant_name
from podmuster.report.reader import Reader
from podmuster.report.tenants import Tenant, read_tenants


class Overview(Struct):
    namespace: str  # "" for all
    jobs: list[Job]
    tenants: list[Tenant]
    pressure: dict[str, float]
    notes: list[str]


def read_overview(reader: Reader, namespace: str | None) -> Overview:
    """A namespace's share depends on all the others, so they are read even where it alone is shown."""
    jobs, only = read_visible_jobs(reader, namespace or reader.client.namespace)
    tenants = read_tenants(reader, jobs, only)
    notes = ([only_own_note(only)] if only and not namespace else []) + tenants.notes
    if namespace:
        jobs = [job for job in jobs if job.namespace == namespace]
        its = {tenant_name(None, namespace), *(job.tenant for job in jobs)}
        items = [tenant for tenant in tenants.items if tenant.name in its or namespace in tenant.namespaces]
        return Overview(namespace, jobs, items, tenants.pressure, notes)
    return Overview(only, jobs, tenants.items, tenants.pressure, notes)
