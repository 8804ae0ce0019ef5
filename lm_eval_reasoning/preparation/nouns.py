"""The words that BehnamGhader, Miret and Reddy (2023) mask in a sentence that has no entity."""

_WORDS = """
    adult adults air airport alaska alligator alligators ancestor animal animals antarctica
    appliance appliances april atmosphere atom atoms august bear bears bird birds butterflies
    butterfly candle candles canyon canyons caterpillar caterpillars cell chlorine clay cliff
    coal comet comets congestion cow cows crater craters crystal crystals december delta diamond
    diamonds dinosaur dinosaurs earth earthquake east egg eggs electricity electron electrons
    elephant elephants energy equator fall feather feathers fire fires florida forest forests
    fossil fossils frog frogs galaxy gas gases gasoline glacier glaciers granite gravity halite
    heat helium hemisphere horse horses human humans hydrogen ice injuries injury insect ion
    ions iron july june kid kids lake lakes land length leo light limestone liquid lithosphere
    machine machines magnet magnetic magnets mars mass may metal microscope mineral minerals
    molecule molecules moon mountain mountains neptune neutron neutrons north november nucleus
    object objects ocean oceans october ohio oil oxygen phobos planet planets plant plants pluto
    proton protons quartz rain river rivers rock rocks sand satellite savanna sea season
    sediment sediments seed seeds september shape skunk skunks sky sodium soil solar solid south
    space spring star stars stream sugar sulfur summer sun surface surfaces telescope tide tides
    tool tools traffic tree trees uranus venus volcano volcanoes volume water wave waves weight
    west wind wing wings winter
"""
NOUNS = frozenset(_WORDS.split())
