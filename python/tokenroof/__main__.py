from ._programs import tokenroof

if __name__ == "__main__":
    raise SystemExit(tokenroof())
