#pragma once

// The whole C++ interface. Failures throw `netrun::Error`.

#include <netrun/calibration.h>
#include <netrun/checkpoint.h>
#include <netrun/device.h>
#include <netrun/engine.h>
#include <netrun/error.h>
#include <netrun/files.h>
#include <netrun/network.h>
#include <netrun/options.h>
#include <netrun/plugin_registry.h>
#include <netrun/reports.h>
#include <netrun/tensor.h>
