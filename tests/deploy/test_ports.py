import socket

from deploy.local import ports


def test_no_port_is_given_twice_nor_is_one_that_the_kernel_gives_away():
    given = [ports.free_port() for _ in range(1000)]
    assert len(set(given)) == len(given)
    assert max(given) < 32_768


def test_a_port_that_is_in_use_is_passed_over(monkeypatch):
    taken, free = ports.free_port(), ports.free_port()
    monkeypatch.setattr(ports, "_candidates", iter([taken, free]))
    with socket.create_server(("127.0.0.1", taken)):
        assert ports.is_listening(taken)
        assert ports.free_port() == free
