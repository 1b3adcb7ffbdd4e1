<mujoco model="stick">
  <compiler meshdir="meshes"/>
  <default>
    <joint axis="0 1 0" armature="0.02"/>
    <geom type="capsule"/>
  </default>
  <asset>
    <mesh name="hand" file="hand.obj"/>
  </asset>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
    <body name="hips" pos="0 0 0.75">
      <freejoint/>
      <geom type="ellipsoid" size="0.07 0.1 0.07"/>
      <body name="left_thigh" pos="0 0.09 -0.05">
        <joint name="left_hip_yaw" axis="0 0 1" range="-60 60"/>
        <joint name="left_hip_roll" axis="1 0 0" range="-45 45"/>
        <joint name="left_hip_pitch" range="-130 45"/>
        <geom fromto="0 0 0 0 0 -0.3" size="0.045"/>
        <body name="left_shin" pos="0 0 -0.33">
          <joint name="left_knee" range="0 150"/>
          <geom fromto="0 0 0 0 0 -0.26" size="0.035"/>
          <body name="left_foot" pos="0 0 -0.32">
            <joint name="left_ankle_pitch" range="-45 45"/>
            <joint name="left_ankle_roll" axis="1 0 0" range="-20 20"/>
            <geom type="box" pos="0.04 0 -0.035" size="0.09 0.035 0.015"/>
          </body>
        </body>
      </body>
      <body name="right_thigh" pos="0 -0.09 -0.05">
        <joint name="right_hip_yaw" axis="0 0 1" range="-60 60"/>
        <joint name="right_hip_roll" axis="1 0 0" range="-45 45"/>
        <joint name="right_hip_pitch" range="-130 45"/>
        <geom fromto="0 0 0 0 0 -0.3" size="0.045"/>
        <body name="right_shin" pos="0 0 -0.33">
          <joint name="right_knee" range="0 150"/>
          <geom fromto="0 0 0 0 0 -0.26" size="0.035"/>
          <body name="right_foot" pos="0 0 -0.32">
            <joint name="right_ankle_pitch" range="-45 45"/>
            <joint name="right_ankle_roll" axis="1 0 0" range="-20 20"/>
            <geom type="box" pos="0.04 0 -0.035" size="0.09 0.035 0.015"/>
          </body>
        </body>
      </body>
      <body name="trunk" pos="0 0 0.08">
        <joint name="waist_yaw" axis="0 0 1" range="-60 60"/>
        <joint name="waist_pitch" range="-20 45"/>
        <geom fromto="0 0 0.09 0 0 0.22" size="0.09"/>
        <geom type="sphere" pos="0 0 0.39" size="0.07"/>
        <body name="left_upper_arm" pos="0 0.19 0.27">
          <joint name="left_shoulder_pitch" range="-180 70"/>
          <joint name="left_shoulder_roll" axis="1 0 0" range="-30 130"/>
          <joint name="left_shoulder_yaw" axis="0 0 1" range="-90 90"/>
          <geom fromto="0 0 0 0 0 -0.2" size="0.03"/>
          <body name="left_forearm" pos="0 0 -0.22">
            <joint name="left_elbow" range="-140 0"/>
            <geom type="cylinder" fromto="0 0 0 0 0 -0.17" size="0.025"/>
            <body name="left_hand" pos="0 0 -0.2">
              <geom type="mesh" mesh="hand"/>
            </body>
          </body>
        </body>
        <body name="right_upper_arm" pos="0 -0.19 0.27">
          <joint name="right_shoulder_pitch" range="-180 70"/>
          <joint name="right_shoulder_roll" axis="-1 0 0" range="-30 130"/>
          <joint name="right_shoulder_yaw" axis="0 0 1" range="-90 90"/>
          <geom fromto="0 0 0 0 0 -0.2" size="0.03"/>
          <body name="right_forearm" pos="0 0 -0.22">
            <joint name="right_elbow" range="-140 0"/>
            <geom type="cylinder" fromto="0 0 0 0 0 -0.17" size="0.025"/>
            <body name="right_hand" pos="0 0 -0.2">
              <geom type="mesh" mesh="hand"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
