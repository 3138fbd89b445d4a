// Glass spheres on a chequered floor, under a soft light. Nothing in it is random, so every render has the same pixels.
#version 3.7;
global_settings { assumed_gamma 1 max_trace_level 10 }
camera { location <0, 3, -8> look_at <0, 0.8, 0> right x * image_width / image_height }
light_source { <-6, 10, -6> rgb 1 area_light x * 3, z * 3, 9, 9 }
background { rgb <0.4, 0.6, 0.9> }
plane { y, 0 pigment { checker rgb 0.9, rgb 0.2 } }
#for (Turn, 0, 300, 60)
  sphere {
    <2.4, 1, 0>, 1
    pigment { rgbf <0.6 + Turn / 900, 0.8, 1 - Turn / 900, 0.8> }
    finish { reflection 0.2 specular 0.6 }
    interior { ior 1.4 }
    rotate y * (Turn + 60 * clock)
  }
#end
