// For the host and the device alike.
#pragma once

/// What an operand of an epilogue has one value for. A row is all the channels of one pixel.
enum class OperandKind { scalar, channel, row, image_channel, output };
