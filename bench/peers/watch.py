"""Starts a test through `mcpramp ui`, and asks for news as often as the page does. Its own CPU time counts too."""
import os
import socket
import subprocess
import time

ui = subprocess.Popen([os.environ["MCPRAMP"], "ui"], stdout=subprocess.PIPE, text=True)
host, query = ui.stdout.readline().split("//")[1].strip().split("/")


def ask(line: str, body: str = "") -> str:
    with socket.create_connection(host.split(":")) as stream:
        stream.sendall(f"{line}{query} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        return stream.makefile().read()


ask("POST /start", '{"source": "scenario", "scenario": "watched.yaml"}')
while '"html"' in ask("GET /live"):
    time.sleep(0.5)
ui.terminate()
ui.wait()
