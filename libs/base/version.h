#pragma once

#define KILN_VERSION "0.1.0"
