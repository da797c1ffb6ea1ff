from tests.shuttle.generation.drivers import java


def run(suite, folder):
    return java.run(suite, folder, android=True)
