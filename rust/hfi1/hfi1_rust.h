/* SPDX-License-Identifier: GPL-2.0 */
/* All that bindgen sees of hfi1. */

#ifndef HFI1_RUST_H
#define HFI1_RUST_H

#include "cca.h"
#include "ecn.h"
#include "qos.h"

#endif /* HFI1_RUST_H */
