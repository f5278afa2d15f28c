#include <netrun/type.h>
