"""Sells product 1 out through SQLAlchemy's ORM, and prints how many units were sold.

It prints "ready" first, and starts when its input is closed.
"""
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import BigInteger, Column, ForeignKey, Integer, create_engine, select, update
from sqlalchemy.engine import URL
from sqlalchemy.orm import Session, declarative_base

CLIENTS = 8
Base = declarative_base()


class Product(Base):
    __tablename__ = "products"
    id = Column(BigInteger, primary_key=True)
    stock = Column(Integer)
    sold = Column(BigInteger)


class Order(Base):
    __tablename__ = "orders"
    id = Column(BigInteger, primary_key=True)
    product_id = Column(ForeignKey("products.id"))
    quantity = Column(Integer)


host, port, user, schema, isolation = sys.argv[1:]
url = URL.create("mysql+pymysql", user, os.environ["SHOP_PASSWORD"], host, int(port), schema)
engine = create_engine(url, isolation_level=isolation, pool_size=CLIENTS, future=True)
take = update(Product).where(Product.id == 1, Product.stock >= 1).values(stock=Product.stock - 1, sold=Product.sold + 1)


def buy_until_sold_out(_):
    sold = 0
    for turn in itertools.count(1):
        with Session(engine) as session:
            if session.execute(take.execution_options(synchronize_session=False)).rowcount == 0:
                return sold
            session.add(Order(product_id=1, quantity=1))
            session.flush()
            product = session.execute(select(Product).where(Product.id == 1)).scalar_one()
            assert type(product.stock) is int and product.sold > sold, (product.stock, product.sold)
            if turn % 10 == 0:
                session.rollback()
            else:
                session.commit()
                sold += 1


for connection in [engine.connect() for _ in range(CLIENTS)]:
    connection.close()
print("ready", flush=True)
sys.stdin.read()
with ThreadPoolExecutor(CLIENTS) as pool:
    print(sum(pool.map(buy_until_sold_out, range(CLIENTS))))
