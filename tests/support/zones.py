"""Steps and checks in the drop zones."""

from browsing import zone
from playwright.sync_api import expect

from cdad.jobs.job import Job


def found(page, side, text):
    expect(zone(page, side).locator(".found")).to_have_text(text)


def refused(page, side, text):
    expect(zone(page, side).locator(".error")).to_contain_text(text)


def type_path(page, side, place):
    field = zone(page, side).locator(".path")
    field.fill(str(place))
    field.press("End")  # With no key between them, a second Enter is taken for a double press.
    field.press("Enter")


def only_job(server):
    (request,) = server.home.glob("runs/*/job.json")
    return Job(request.parent)


def open_add(server, new_page):
    page = new_page()
    page.goto(server.url)
    return page
