from matplotlib.figure import Figure

from mrdesign.report.page import Caution, Heading, Listing, Picture, Table, Text, write_page


def test_users_text_stays_text_everywhere_on_the_page(tmp_path):
    name = '"><script>alert(1)</script>'
    blocks = [Heading(name), Text(name), Caution(name), Listing(name), Table([name], [[name]])]
    write_page(tmp_path / "page.html", name, [*blocks, Picture(Figure((1, 1)), name)])
    page = (tmp_path / "page.html").read_text()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") == 10
