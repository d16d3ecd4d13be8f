"""The names that generated source uses, once for the GPU and once for Python.

A buffer is a pointer on the GPU and a flat array in Python. `like` is any value of the type meant.

| Name                                | Gives                                                  |
| ----------------------------------- | ------------------------------------------------------ |
| `int8` ... `float64`, `bool_`       | its argument, converted as in C                        |
| a primitive's name                  | that primitive; `mul` is a product that never fuses    |
| `select(test, x, y)`                | one of two values                                      |
| `bitcast(x, like)`                  | the same bits                                          |
| `null(like)`                        | an empty buffer                                        |
| `local_buffer(size, like)`          | a buffer of the thread's own                           |
| `shared_buffer(start, size, like)`  | a part of the block's shared memory, from byte `start` |
| `sub_buffer(buffer, start, size)`   | a part of a buffer                                     |
| `address_of(buffer)`                | where it starts                                        |
| `atomic_add(buffer, index, x)`, ... | the old element                                        |
| `atomic_send(buffer, index, x)`     | nothing; it adds a float to global memory              |
| `in_step(key)`                      | whether a whole warp is here with one key              |
"""

TYPES = [
    "bool_",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float32",
    "float64",
]
