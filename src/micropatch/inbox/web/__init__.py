"""The inbox as web pages, served on this machine only.

`server.py` checks who is asking, and lists the modules that have pages. To add a page, write a
function from `Request` to `Reply` (see `site.py`), name it in its module's `ROUTES`, and put its
template in `templates/`. `review.py` shows and searches the failures, `forms.py` takes decisions on
them, and `audit.py` has the audit's pages.
"""
