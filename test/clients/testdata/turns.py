"""Each thread takes numbers or adds comments, with Django or SQLAlchemy."""
import os
import sys
from concurrent.futures import ThreadPoolExecutor

host, port, user, password, schema = (os.environ["DB_" + name] for name in ("HOST", "PORT", "USER", "PASSWORD", "SCHEMA"))


def django_steps():
    import django
    from django.conf import settings

    database = dict(ENGINE="django.db.backends.mysql", HOST=host, PORT=port, USER=user, PASSWORD=password, NAME=schema)
    settings.configure(DATABASES={"default": database})
    django.setup()
    from django.db import models, transaction

    def model(table, **fields):
        meta = type("Meta", (), dict(app_label="blog", db_table=table))
        return type(table, (models.Model,), dict(fields, __module__=__name__, Meta=meta))

    posts = model("posts", taken=models.IntegerField(), comments_count=models.IntegerField()).objects
    numbers, comments = model("numbers").objects, model("comments", post_id=models.IntegerField()).objects

    @transaction.atomic
    def take_number():
        post = posts.select_for_update().get(id=1)
        post.taken += 1
        post.save()
        with transaction.atomic():
            numbers.create(id=-post.taken)
            transaction.set_rollback(True)
        numbers.create(id=post.taken)

    @transaction.atomic
    def add_comment():
        posts.filter(id=1).update(comments_count=models.F("comments_count") + 1)
        comments.create(post_id=1)

    return dict(numbers=take_number, comments=add_comment)


def sqlalchemy_steps():
    from sqlalchemy import create_engine
    from sqlalchemy.ext.automap import automap_base
    from sqlalchemy.orm import Session

    engine = create_engine(f"mysql+pymysql://{user}:{password}@{host}:{port}/{schema}", pool_size=10)
    base = automap_base()
    base.prepare(autoload_with=engine)
    tables = base.classes

    def take_number():
        with Session(engine) as session, session.begin():
            post = session.get(tables.posts, 1, with_for_update=True)
            post.taken += 1
            with session.begin_nested():
                session.add(tables.numbers(id=post.taken))

    def add_comment():
        with Session(engine) as session, session.begin():
            session.add(tables.comments(post_id=1))
            session.flush()
            session.query(tables.posts).filter_by(id=1).update({"comments_count": tables.posts.comments_count + 1}, synchronize_session=False)

    return dict(numbers=take_number, comments=add_comment)


step = dict(django=django_steps, sqlalchemy=sqlalchemy_steps)[sys.argv[1]]()[sys.argv[2]]
with ThreadPoolExecutor(8) as pool:
    list(pool.map(lambda _: step(), range(160)))
