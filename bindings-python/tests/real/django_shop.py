"""Runs the Django recipe from standard input, loses its connection at each step, and prints each balance."""

import sys

import django
import psycopg
from django.conf import settings
from django.db import connection, models, transaction

given = psycopg.conninfo.conninfo_to_dict(sys.argv[1])
database = {"ENGINE": "django.db.backends.postgresql", "NAME": given.pop("dbname"), "OPTIONS": given}
settings.configure(DATABASES={"default": database})
django.setup()


class Account(models.Model):
    cents = models.IntegerField()

    class Meta:
        app_label, db_table = "shop", "accounts"


def lose_connection():
    with psycopg.connect(sys.argv[1]) as other:
        other.execute("SELECT pg_terminate_backend(%s, 60000)", [connection.connection.info.backend_pid])


def lose_the_answer_to_the_commit():
    lose_connection()
    Account.objects.count()


def after_the_first_debit(action):
    actions = [action]

    def wrapper(execute, statement, *rest):
        result = execute(statement, *rest)
        if statement.startswith('UPDATE "accounts"') and actions:
            actions.pop()()
        return result

    return connection.execute_wrapper(wrapper)


recipe = {"Account": Account, "__name__": "recipe"}
exec(sys.stdin.read(), recipe)
balance, debit = recipe["balance"], recipe["debit"]
Account.objects.create(id=1, cents=100)

lose_connection()
print(balance(1))

lose_connection()
debit("while idle", 1, 5)
print(balance(1))

with after_the_first_debit(lose_connection):
    debit("before the commit", 1, 5)
print(balance(1))

with after_the_first_debit(lambda: transaction.on_commit(lose_the_answer_to_the_commit)):
    debit("after the commit", 1, 5)
print(balance(1))
