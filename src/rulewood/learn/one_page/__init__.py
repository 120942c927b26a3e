"""Small trees and rule lists, found by local search."""
