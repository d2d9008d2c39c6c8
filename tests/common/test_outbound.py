import pytest

from clawspan_common.errors import FailedPrecondition
from clawspan_common.outbound import proxy_for


@pytest.mark.parametrize(
    ("url", "env", "proxy"),
    [
        ("https://a.example", {"HTTPS_PROXY": "proxy.example:3128"}, "http://proxy.example:3128"),
        ("https://a.example", {"ALL_PROXY": "https://p", "HTTP_PROXY": "http://q"}, "https://p"),
        ("https://a.example", {"HTTPS_PROXY": "http://p", "no_proxy": ".example"}, None),
        ("http://localhost:1", {"HTTP_PROXY": "http://p"}, None),
    ],
)
def test_proxy_variables_are_read_as_curl_reads_them(url, env, proxy):
    assert proxy_for(url, env) == proxy


def test_a_proxy_of_another_kind_is_refused():
    with pytest.raises(FailedPrecondition, match="not an http"):
        proxy_for("https://a.example", {"ALL_PROXY": "socks5://p"})
