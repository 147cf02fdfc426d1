// Matrix tiles by element type, and their operands in LDS.
#pragma once

namespace ds4 {

template <class Element>
struct TileFor : LaneTile<Element> {};
template <>
struct TileFor<f16> : HalfTile {};

/// Rows are padded by 16 bytes, so that the 16 rows of a tile fall into different banks.
template <class Element, u32 Rows, u32 Columns>
struct alignas(16) SharedMatrix {
  static constexpr u32 kPieceElements = 16 / sizeof(Element);
  static constexpr u32 kStride = Columns + kPieceElements;
  using Tile = TileFor<Element>;
  using Piece = Vec<Element, kPieceElements>;

  Element elements[Rows][kStride];

  DS4_INLINE Piece &piece(u32 row, u32 index) {
    return reinterpret_cast<Piece *>(elements[row])[index];
  }
  DS4_INLINE typename Tile::A loadA(u32 row, u32 column) const {
    return Tile::loadA(&elements[row][column], kStride);
  }
  DS4_INLINE typename Tile::B loadB(u32 row, u32 column) const {
    return Tile::loadB(&elements[row][column], kStride);
  }
};

} // namespace ds4
